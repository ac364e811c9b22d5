"""EPD. It is written with the operations bm, c9 (White's result), ce (the mover's score), fmvn and hmvc."""

from collections import Counter

from datapipe.board.fen import LONGEST_FEN, put_board
from datapipe.board.record import (
    BLACK,
    HAS_PLY,
    NO_MOVE,
    NO_RESULT,
    NO_SCORE,
    Rows,
    fields,
    load_board,
    load_label,
    other_result,
)
from datapipe.board.san import put_san
from datapipe.board.words import put_byte, put_number, put_word, word, written
from datapipe.formats.capacity import Capacity, Misfit, fit
from datapipe.formats.text.labels import FenLines
from datapipe.formats.text.operations import EPD_MATE
from datapipe.formats.text.scores import MATE
from datapipe.jit.compile import ByteArray, inline, kernel

_CAPACITY = Capacity(odd_ply=False)
_LONGEST = LONGEST_FEN + len(' bm Qa1xb2+; c9 "1/2-1/2"; ce -32767; fmvn ; hmvc ;\n')
_BM, _C9, _QUOTE, _CE, _FMVN, _HMVC = map(word, (" bm ", ' c9 "', '";', " ce ", " fmvn ", " hmvc "))
_RESULTS = tuple(map(word, ("*", "0-1", "1/2-1/2", "1-0")))


@inline
def _put_operation(text: ByteArray, at: int, opcode: int, number: int) -> int:
    return put_byte(text, put_number(text, put_word(text, at, opcode), number), ord(";"))


@inline
def _to_ce(score: int) -> int:
    mate = abs(score) + EPD_MATE - MATE
    return score if mate <= NO_SCORE else mate if score > 0 else -mate


@kernel
def _write(rows: Rows, text: ByteArray) -> int:
    at = 0
    for row in range(len(rows)):
        board, label = load_board(rows, row), load_label(rows, row)
        at = put_board(text, at, board)
        if label.move != NO_MOVE:
            at = put_byte(text, put_san(text, put_word(text, at, _BM), board, label.move), ord(";"))
        if label.result != NO_RESULT:
            result = _RESULTS[other_result(label.result) if board.turn == BLACK else label.result]
            at = put_word(text, put_word(text, put_word(text, at, _C9), result), _QUOTE)
        if label.score != NO_SCORE:
            at = _put_operation(text, at, _CE, _to_ce(label.score))
        if label.flags & HAS_PLY:
            at = _put_operation(text, at, _FMVN, (label.ply >> 1) + 1)
        if label.flags & HAS_PLY or label.clock:
            at = _put_operation(text, at, _HMVC, label.clock)
        at = put_byte(text, at, ord("\n"))
    return at


class Epd(FenLines):
    encoding_kernels = (_write,)

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> ByteArray:
        rows = fit(rows, _CAPACITY, lossy, changes)
        score = fields(rows)["score"]
        beyond = ((score < -MATE) | (score > MATE) & (score != NO_SCORE)).nonzero()[0]
        if len(beyond):
            if not lossy:
                cause = f"score {score[beyond[0]]} is beyond a mate's {MATE}"
                raise Misfit(beyond, cause, "clamps it")
            score[beyond] = score[beyond].clip(-MATE, MATE)
            changes["score clamped"] += len(beyond)
        return written(_write, rows, _LONGEST)


FORMAT = Epd()
