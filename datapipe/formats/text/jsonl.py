"""Lichess's evaluations, as JSON lines. Read only. Python parses the JSON, and a kernel checks the chess."""

from collections.abc import Iterator

import numpy as np

from datapipe.board.fen import BAD_FIELDS, read_fen
from datapipe.board.record import NO_RESULT, STARTS_CHAIN, Label, Rows
from datapipe.board.uci import move_named
from datapipe.board.words import SPARE, quoted, word
from datapipe.formats.base import Decoded, take_rows
from datapipe.formats.options import ReadOptions
from datapipe.formats.text.evaluations import BadLine, Evaluation, read_evaluation
from datapipe.formats.text.lines import ILLEGAL, LINE_CAUSES, TextFormat, new_tally, store_fitted, tallied_changes
from datapipe.io.segment import Fault, Segment
from datapipe.jit.compile import ByteArray, Int64Array, Int64Table, kernel
from datapipe.runtime.arena import Arena

_MAX_LINE = 1 << 19
_COLUMNS = 5
_PLACE, _FEN_SIZE, _MOVE, _SCORE, _STATUS = range(_COLUMNS)


@kernel
def _store(fens: ByteArray, records: Int64Table, rows: Rows, lossy: bool, tally: Int64Array) -> int:
    """Give each record its status, and return the count of rows. `fens` has a line for each."""
    count = start = 0
    for index in range(len(records)):
        status, board, clock, ply, end = read_fen(fens, start)
        start += records[index, _FEN_SIZE] + 1
        if status or end + 1 != start:
            status = status or BAD_FIELDS
        else:
            move = move_named(board, records[index, _MOVE])
            label = Label(records[index, _SCORE], move, ply, clock, NO_RESULT, STARTS_CHAIN, records[index, _PLACE])
            status = ILLEGAL if move < 0 else store_fitted(rows, count, board, label, lossy, tally)
        records[index, _STATUS] = status
        count += status == 0
    return count


def _evaluations(segment: Segment, faults: list[Fault]) -> Iterator[tuple[int, int, Evaluation]]:
    """Each one with its start and end in the segment. A bad line goes to `faults`."""
    end = 0
    for line in segment.data[: segment.size].tobytes().splitlines(keepends=True):
        start, end = end, end + len(line)
        text = line.decode(errors="replace").strip("\ufeff\x1a\xa0 \t\f\v\r\n")
        try:
            if len(line) > _MAX_LINE:
                raise BadLine(f"the line is past the limit of {_MAX_LINE >> 10} KiB", text)
            if text and not text.startswith(("#", "//", ";", "%")):
                yield start, end, read_evaluation(text)
        except BadLine as bad:
            faults.append(Fault(segment.offset + start, segment.offset + end, str(bad)))


class Jsonl(TextFormat):
    has_chains, has_order = True, False  # Each line stands alone.
    decoding_kernels = (_store,)

    def decode_text(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        faults: list[Fault] = []
        found = list(_evaluations(segment, faults))
        fens = [evaluation.fen.encode(errors="replace") for _, _, evaluation in found]
        listed = [
            (start, len(fen), word(evaluation.move.lower()), evaluation.score, 0)
            for (start, _, evaluation), fen in zip(found, fens, strict=True)
        ]
        records = np.array(listed, np.int64).reshape(-1, _COLUMNS)
        text = np.frombuffer(bytearray(b"\n").join([*fens, bytes(SPARE)]), np.uint8)
        rows, tally = take_rows(arena, len(found)), new_tally()
        count = _store(text, records, rows, bool(options.lossy), tally)
        for index in records[:, _STATUS].nonzero()[0]:
            start, end, evaluation = found[index]
            cause = f"{LINE_CAUSES[records[index, _STATUS]]}: {quoted(f'{evaluation.fen} {evaluation.move}')}"
            faults.append(Fault(segment.offset + start, segment.offset + end, cause))
        return Decoded(rows[:count], faults, tallied_changes(tally))


FORMAT = Jsonl()
