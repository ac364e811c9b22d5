"""The openings of a match: positions from files, or random moves from the start."""

from collections.abc import Iterable

import numpy as np

from datapipe.board.positions import Positions, rows_of
from datapipe.board.record import Rows, empty_rows, load_board
from datapipe.errors import DataError
from datapipe.io.damage import warn
from datapipe.jit.bits import mix
from datapipe.jit.compile import Int64Array, kernel
from datapipe.jobs.play.game import Opening, playable

RANDOM_PLIES = 6
"""From the start they reach nine million positions, so openings seldom repeat."""
PLIES_TO_VARY = 4
_START = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1"


@kernel
def _hash_boards(rows: Rows, seed: int, hashes: Int64Array) -> None:
    for row in range(len(rows)):
        board = load_board(rows, row)
        state = mix(seed) + (board.castling | board.en_passant)
        hashes[row] = mix(board.low + mix(board.middle + mix(board.high + mix(board.black + mix(state) + board.turn))))


def board_hashes(rows: Rows, seed: int = 0) -> Int64Array:
    """Equal for equal positions, whatever their labels and clocks."""
    hashes = np.empty(len(rows), np.int64)
    _hash_boards(rows, seed, hashes)
    return hashes


def _pair_seeds(pairs: int, seed: int) -> list[int]:
    return np.random.PCG64(seed % 2**64).random_raw(pairs).view(np.int64).tolist()


def start_position() -> Rows:
    return rows_of(Positions.from_fens([_START]))


def random_openings(pairs: int, seed: int, plies: int = RANDOM_PLIES) -> list[Opening]:
    start = start_position()
    return [Opening(start, plies, pair_seed) for pair_seed in _pair_seeds(pairs, seed)]


def book_sample(blocks: Iterable[Positions], name: str, most: int, seed: int) -> Rows:
    """A seeded sample of the distinct positions in which the game is not over. It holds only the sample in memory."""
    (salt,), chosen = _pair_seeds(1, seed), empty_rows(0)
    for block in blocks:
        rows = rows_of(block)
        if len(chosen) == most:  # The lowest hashes are the sample, and the last of them is the highest.
            rows = rows[board_hashes(rows, salt) < board_hashes(chosen[-1:], salt)]
        rows = np.concatenate([chosen, playable(rows)])
        chosen = rows[np.unique(board_hashes(rows, salt), return_index=True)[1][:most]]
    if not len(chosen):
        raise DataError(f"{name}: has no position from which a game could be played")
    return chosen


def book_openings(blocks: Iterable[Positions], name: str, pairs: int, seed: int, plies: int = 0) -> list[Opening]:
    seeds, chosen = _pair_seeds(pairs, seed), book_sample(blocks, name, pairs, seed)
    varied = max(plies, PLIES_TO_VARY)
    if len(chosen) < pairs:  # The same opening would give the same games, and so too small an error.
        warn([f"{name} has openings for {len(chosen):,} of {pairs:,} pairs; the rest add {varied} random plies"])
    starts = chosen[:, None]
    return [Opening(starts[n % len(chosen)], plies if n < len(chosen) else varied, seeds[n]) for n in range(pairs)]
