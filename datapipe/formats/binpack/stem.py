"""The 34 bytes that open a chain: a whole position, its labels, and the count of its followers."""

from datapipe.board.legality import (
    CORNERS,
    IMPOSSIBLE,
    impossibility,
    is_pseudo_legal,
    settled,
    standard_rights,
)
from datapipe.board.moves import forward, make_move
from datapipe.board.record import DRAW, MAX_PLY, NO_MOVE, STARTS_CHAIN, WHITE, Board, Label, stockfish_ply_flag
from datapipe.formats.nibbles import has_stray_nibbles, load_nibbles
from datapipe.jit.bits import lowest_bit, shr, swap_bytes
from datapipe.jit.compile import ByteArray, Word, inline, routine
from datapipe.jit.memory import load16, load64, load_block
from datapipe.jit.vectors import lane_bits

STEM_BYTES = 34
# What Stockfish's converter makes of `(none)` in .plain, and of .bin's codes for no move. None of them can be played.
_NO_MOVE_CODES = (0xFFD8, 0xBF1C, 0xC100, 0xBFD8)

CAUSES = (
    "",
    *(f"a chain starts with an impossible position: {cause}" for cause in IMPOSSIBLE[1:]),
    "a chain starts with a garbled position",
    "a chain starts with an impossible move",
    "a chain starts with an impossible result or ply",
    "a chain holds an impossible move or score",
    "a chain's last byte is not padded with zeros",
    "a chain runs past the end of the chunk",
)
"""What each status of the binpack kernels means."""
BAD_PIECES, BAD_MOVE, BAD_LABEL, BAD_MOVETEXT, BAD_PADDING, OVERRUN = range(len(IMPOSSIBLE), len(CAUSES))


@inline
def unfold(value: Word) -> Word:
    """0, 1, 2, 3, 4 ... stand for 0, -1, 1, -2, 2 ..."""
    return shr(value, 1) ^ -(value & 1)


@inline
def _read_board(data: ByteArray, at: int) -> tuple[bool, Board]:
    squares = swap_bytes(load64(data, at))
    if has_stray_nibbles(squares, load64(data, at + 8), load64(data, at + 16)):
        return False, Board(0, 0, 0, 0, 0, 0, 0)
    bit0, bit1, bit2, bit3 = load_nibbles(data, at + 8, squares)

    special = bit3 & bit2
    passed, moving_king = special & ~bit1 & ~bit0, special & bit1 & bit0
    white_rooks, black_rooks = special & ~bit1 & bit0, special & bit1 & ~bit0
    turn = 1 if moving_king else 0
    plain = squares & ~special
    board = Board(  # A piece's type here is one more than its nibble's upper three bits.
        plain & ~bit1 | passed,
        plain & (bit1 ^ bit2) | moving_king,
        plain & (bit3 | bit1 & bit2) | special & ~passed,
        plain & bit0 | black_rooks | moving_king | (passed if turn == WHITE else 0),
        turn,
        white_rooks | black_rooks,
        forward(passed, turn),
    )
    stray = passed & ~(0xFF << 32 if turn == WHITE else 0xFF << 24) | passed & (passed - 1) | board.castling & ~CORNERS
    return stray == 0 and board.castling == standard_rights(board), board


@inline
def _number_at(data: ByteArray, at: int) -> int:
    return shr(swap_bytes(load16(data, at)), 48)


@inline
def stem_score(data: ByteArray, at: int) -> int:
    return unfold(_number_at(data, at + 26))


@inline
def stem_ply(data: ByteArray, at: int) -> int:
    return _number_at(data, at + 28) & 0x3FFF


@inline
def stem_followers(data: ByteArray, at: int) -> int:
    return _number_at(data, at + 32)


@routine
def read_stem(data: ByteArray, at: int) -> tuple[int, Board, Label, int]:
    """A status, the position, and how many follow it."""
    sound, board = _read_board(data, at)
    bits, folded_result, ply = _number_at(data, at + 24), _number_at(data, at + 28) >> 14, stem_ply(data, at)
    move = NO_MOVE if bits in _NO_MOVE_CODES else make_move(bits >> 8 & 63, bits >> 2 & 63, bits >> 14, bits & 3)
    score, clock, followers = stem_score(data, at), _number_at(data, at + 30), stem_followers(data, at)
    flags = stockfish_ply_flag(ply, move) | STARTS_CHAIN
    label = Label(score, move, ply, clock, DRAW + unfold(folded_result), flags, 8 * at)

    status = impossibility(board) if sound else BAD_PIECES
    if status == 0:
        board = settled(board)
        if followers > 0 if move == NO_MOVE else not is_pseudo_legal(board, move):
            status = BAD_MOVE
        elif folded_result == 3 or ply + followers > MAX_PLY:
            status = BAD_LABEL
    return status, board, label, followers


@routine
def guess_stem(data: ByteArray, start: int, stop: int, limit: int) -> int:
    """The first offset before `stop` that looks like the start of a chain, or -1. Only decoding can prove it."""
    stop = min(stop, limit - 2 * STEM_BYTES)
    for block in range(start, stop, 32):
        candidates = lane_bits(load_block(data, block + 30) == 0)  # Real halfmove clocks are below 256.
        while candidates:
            at = block + lowest_bit(candidates)
            if at < stop and _read_board(data, at)[0]:
                status, _, _, followers = read_stem(data, at)
                if status == 0 and (followers > 0 or read_stem(data, at + STEM_BYTES)[0] == 0):
                    return at
            candidates &= candidates - 1
    return -1
