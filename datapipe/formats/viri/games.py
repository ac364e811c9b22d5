"""Finding where viriformat's games lie, without playing them."""

import numpy as np

from datapipe.board.legality import impossibility, is_legal, settled
from datapipe.board.record import HAS_PLY, MAX_PLY, Board, Label
from datapipe.formats.records.fixed_size import TOO_LONG, TRUNCATED, ZEROED
from datapipe.formats.records.marlin import read_record
from datapipe.formats.records.record32 import RECORD_BYTES, load_record
from datapipe.io.segment import PADDING
from datapipe.jit.bits import lowest_bit, shr
from datapipe.jit.compile import ByteArray, Int64Array, Int64Table, Word, inline, kernel, routine
from datapipe.jit.memory import load16, load32, load64, load_block
from datapipe.jit.vectors import lane_bits, where

PLY_BYTES = 4
_SHORTEST = RECORD_BYTES + PLY_BYTES
_PROMOTION, _PROMOTION_PIECE = 0xC000, 0x3000  # Bits of a move.

# A game, or a damaged range, is a row of int64s. It ends where the next row starts; a last row closes the table.
START, FIRST_ROW, STATUS, _FIELDS = range(4)


@inline
def move_code(move: Word) -> Word:
    """A move as this format has it, and the reverse: it numbers promotion and en passant the other way round."""
    return move ^ (move & 0x4000) << 1


@inline
def read_move(code: Word) -> Word:
    """The promotion piece of any other move may hold anything."""
    return move_code(where(code & _PROMOTION == _PROMOTION, code, code & ~_PROMOTION_PIECE))


@inline
def read_opening(data: ByteArray, at: int) -> tuple[int, Board, Label]:
    """A game without a fullmove number starts at the first."""
    status, board, label = read_record(load_record(data, at))
    ply = where(label.flags & HAS_PLY, label.ply, board.turn)
    return status, board, Label(0, 0, ply, label.clock, label.result, label.flags | HAS_PLY, at)


@routine
def _test_opening(data: ByteArray, at: int) -> tuple[int, Board, int]:
    """A status, the position and its ply."""
    status, board, label = read_opening(data, at)
    return status or impossibility(board), board, label.ply


@routine
def _next_game(data: ByteArray, start: int, stop: int) -> int:
    """The first offset before `stop` with a possible position, and then a legal move or another game; or -1."""
    for at in range(start, min(stop, len(data) - PADDING - _SHORTEST + 1)):
        if data[at + 30] <= 2 and not 0 < data[at + 24] & 0x7F < 16:  # Its result and en-passant square, for speed.
            status, board, _ = _test_opening(data, at)
            if status:
                continue
            if load32(data, at + RECORD_BYTES) == 0:
                if _test_opening(data, at + _SHORTEST)[0] == 0:
                    return at
            elif is_legal(settled(board), read_move(load16(data, at + RECORD_BYTES))):
                return at
    return -1


@kernel
def first_game(data: ByteArray) -> int:
    """Where the first game begins that follows the end of another, or -1."""
    at = _next_game(data, PLY_BYTES, len(data))
    while at >= 0 and load32(data, at - PLY_BYTES):
        at = _next_game(data, at + 1, len(data))
    return at


@inline
def _measure(data: ByteArray, at: int) -> tuple[int, int]:
    """A status, and where the game ends."""
    size = len(data) - PADDING
    if at + _SHORTEST > size:
        return TRUNCATED, size
    status, _, ply = _test_opening(data, at)
    if status:
        return status, size
    limit = at + _SHORTEST + PLY_BYTES * (MAX_PLY + 1 - ply)
    for start in range(at + RECORD_BYTES, min(size, limit), 32):
        zeros = lane_bits(load_block(data, start) == 0)
        zeros &= shr(zeros, 1)
        zeros &= shr(zeros, 2) & 0x11111111
        end = start + lowest_bit(zeros) + PLY_BYTES
        if zeros and end <= min(size, limit):
            return 0, end
    return TOO_LONG if limit <= size else TRUNCATED, size


@kernel
def list_games(data: ByteArray, games: Int64Table) -> int:
    size = len(data) - PADDING
    at = count = 0
    while at < size:
        status, end = _measure(data, at)
        after_game = count > 0 and games[count - 1, STATUS] == 0
        if status:
            moves = games[count - 1, START] + RECORD_BYTES if after_game else at
            inside = _next_game(data, moves, at)
            if inside >= 0:  # The game before was cut short, and zeros in a later one passed for its end.
                games[count - 1, STATUS], at = TRUNCATED, inside
                continue
            end = _next_game(data, at + 1, size)
            end = size if end < 0 else end
            if moves + PLY_BYTES < at <= size - 8 and load64(data, at) == 0 and data[at - PLY_BYTES - 1] == 0:
                status, at = ZEROED, at - PLY_BYTES  # Zeros may have reached into that game's last ply: leave it out.
        if not status or after_game or count == 0:
            games[count, START], games[count, STATUS] = at, status
            count += 1
        at = end
    games[count, START], games[0, FIRST_ROW] = size, 0
    for game in range(count):
        plies = 0 if games[game, STATUS] else (games[game + 1, START] - games[game, START] - _SHORTEST) // PLY_BYTES
        games[game + 1, FIRST_ROW] = games[game, FIRST_ROW] + plies
    return count


def find_games(data: ByteArray) -> Int64Array:
    games = np.empty((2 * len(data) // RECORD_BYTES, _FIELDS), np.int64)  # Damage can lie between any two.
    return games[: list_games(data, games) + 1]
