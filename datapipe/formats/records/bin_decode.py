"""Reading a .bin record in each lane. Every record has 62 codes, so the lanes keep step without a branch."""

from typing import TypeAlias

from datapipe.board.geometry import FILE_A
from datapipe.board.legality import is_pseudo_legal
from datapipe.board.moves import make_move
from datapipe.board.record import DRAW, NO_MOVE, Board, Label, Rows, load_board, load_label, stockfish_ply_flag
from datapipe.formats.nibbles import from_type_codes
from datapipe.formats.records.fixed_size import (
    BAD_EN_PASSANT,
    BAD_MOVE,
    BAD_PADDING,
    BAD_PIECES,
    BAD_RESULT,
    BAD_RIGHTS,
    deliver,
    has_stray_en_passant,
    lane_offsets,
)
from datapipe.jit.bits import greatest, least, popcount, shr, swap_bytes
from datapipe.jit.columns import to_columns
from datapipe.jit.compile import ByteArray, Word, inline, kernel
from datapipe.jit.memory import load_lanes
from datapipe.jit.vectors import LANES, where

RECORD_BYTES = 40

# Beside zero, these stand for no move: Stockfish's null move, and what its converter makes of a binpack's empty move
# and of `0000`, `a9a9` and `(none)` in .plain. None of them could be played in any position.
_NULL_MOVE, _FROM_BINPACK, _FROM_0000, _FROM_A9A9, _FROM_NONE = 0x0041, 0x1040, 0xFFC7, 0x9040, 0xFFF6

_Bits: TypeAlias = tuple[Word, Word, Word, Word]
"""What is left of a position's 256 bits, the next one lowest."""


@inline
def swap_kind(kind: Word) -> Word:
    """This format numbers castling and en passant the other way round."""
    return kind ^ shr(kind, 1)


@inline
def _skip(bits: _Bits, count: Word) -> _Bits:
    """For counts from 1 to 63."""
    first, second, third, fourth = bits
    back = 64 - count
    return (
        shr(first, count) | second << back,
        shr(second, count) | third << back,
        shr(third, count) | fourth << back,
        shr(fourth, count),
    )


@inline
def _read_codes(bits: _Bits, count: int) -> tuple[Word, _Bits]:
    """The next codes, a byte for each: 0 for an empty square, or a piece's five bits."""
    word = bits[0]
    codes = word & 0
    for index in range(count):
        piece = word & 1 != 0
        codes |= where(piece, word & 31, 0) << 8 * index
        word = where(piece, shr(word, 5), shr(word, 1))
    return codes, _skip(bits, (popcount(codes & FILE_A) << 2) + count)


@inline
def _exchange(word: Word, mask: int, distance: int) -> Word:
    moved = (word ^ shr(word, distance)) & mask
    return word ^ moved ^ moved << distance


@inline
def _squares(plane: Word, one_king: Word, other_king: Word) -> Word:
    """A bitboard from a plane that has code `8 * group + n` in byte n. The codes run from a8 and leave out kings."""
    plane = _exchange(_exchange(_exchange(plane, 0x00AA00AA00AA00AA, 7), 0x0000CCCC0000CCCC, 14), 0xF0F0F0F0, 28)
    plane += plane & -1 << least(one_king ^ 56, other_king ^ 56)  # Adding bits to themselves moves them up by one.
    return swap_bytes(plane + (plane & -1 << greatest(one_king ^ 56, other_king ^ 56)))


@inline
def _read_pieces(bits: _Bits, white_king: Word, black_king: Word) -> tuple[Word, Word, Word, Word, Word, _Bits]:
    """The three type planes, Black's pieces, the squares whose code is no piece's, and the bits after the codes."""
    present = bit0 = bit1 = bit2 = black = white_king & 0
    for group in range(8):
        codes, bits = _read_codes(bits, 8) if group < 7 else _read_codes(bits, 6)
        present |= (codes & FILE_A) << group
        bit0 |= (shr(codes, 1) & FILE_A) << group
        bit1 |= (shr(codes, 2) & FILE_A) << group
        bit2 |= (shr(codes, 3) & FILE_A) << group
        black |= (shr(codes, 4) & FILE_A) << group
    low, middle, high = from_type_codes(present, bit0, bit1, bit2)
    kings = 1 << white_king | 1 << black_king
    return (
        _squares(low, white_king, black_king),
        _squares(middle, white_king, black_king) | kings,
        _squares(high, white_king, black_king) | kings,
        _squares(black, white_king, black_king) | 1 << black_king,
        bit2 & (bit0 | bit1),
        bits,
    )


@inline
def _read_records(data: ByteArray, at: int) -> tuple[Word, Board, Label]:
    step = 8 * LANES
    loaded = load_lanes(data, at), load_lanes(data, at + step), load_lanes(data, at + 2 * step)
    words = to_columns((*loaded, load_lanes(data, at + 3 * step), load_lanes(data, at + 4 * step)))
    bits, tail = words[:4], words[4]
    turn, white_king, black_king = bits[0] & 1, shr(bits[0], 1) & 63, shr(bits[0], 7) & 63
    low, middle, high, black, garbled, bits = _read_pieces(_skip(bits, 13), white_king, black_king)

    state = bits[0]
    castling = (state & 1) << 7 | shr(state & 2, 1) | (state & 4) << 61 | (state & 8) << 53
    has_square = state & 16 != 0
    board = Board(low, middle, high, black, turn, castling, where(has_square, 1 << (shr(state, 5) & 63), 0))
    counters = shr(state, where(has_square, 11, 5))
    clock = counters & 63 | shr(counters, 16) & 64  # The fullmove number lies between, and old writers got it wrong.

    code, result = shr(tail, 16) & 0xFFFF, tail << 8 >> 56
    from_plain = (code == _FROM_0000) | (code == _FROM_A9A9) | (code == _FROM_NONE)
    code = where(from_plain | (code == _NULL_MOVE) | (code == _FROM_BINPACK), 0, code)
    move = make_move(shr(code, 6) & 63, code & 63, swap_kind(shr(code, 14) & 3), shr(code, 12) & 3)
    ply, place = shr(tail, 32) & 0xFFFF, at + lane_offsets(RECORD_BYTES)
    label = Label(tail, move, ply, clock, DRAW + result & 3, stockfish_ply_flag(ply, move), place)

    status = where(has_stray_en_passant(board), BAD_EN_PASSANT, 0)
    status = where((state & 3 != 0) & (white_king != 4) | (state & 12 != 0) & (black_king != 60), BAD_RIGHTS, status)
    status = where((result < -1) | (result > 1), BAD_RESULT, status)
    status = where(shr(counters, 23) | bits[1] | bits[2] | bits[3] != 0, BAD_PADDING, status)
    return where(garbled != 0, BAD_PIECES, status), board, label


@kernel
def unpack_records(data: ByteArray, rows: Rows, statuses: ByteArray) -> None:
    for row in range(0, len(rows), LANES):
        first = min(row, len(rows) - LANES)
        status, board, label = _read_records(data, first * RECORD_BYTES)
        deliver(rows, statuses, first, status, board, label)
    for row in range(len(rows)):
        move = load_label(rows, row).move
        if move != NO_MOVE and not statuses[row] and not is_pseudo_legal(load_board(rows, row), move):
            statuses[row] = BAD_MOVE
