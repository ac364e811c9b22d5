"""A block of positions, as users see it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from datapipe.board import measures, move_fields, notation, record
from datapipe.board.labels import set_labels
from datapipe.board.move_fields import move_field
from datapipe.board.record import Rows, fields, load_board, load_label
from datapipe.jit.bits import popcount
from datapipe.jit.compile import Float32Array, Int64Array, kernel

if TYPE_CHECKING:
    import chess

_RESULTS = np.array([np.nan, -1, 0, 1], np.float32)
_PIECE_COUNT, _MATERIAL, _PHASE, _KING_BUCKET = range(4)


@kernel
def measure_rows(rows: Rows, which: int, values: Int64Array) -> None:
    for row in range(len(rows)):
        board = load_board(rows, row)
        if which == _PIECE_COUNT:
            values[row] = popcount(record.occupied(board))
        elif which == _MATERIAL:
            values[row] = measures.material(board)
        elif which == _PHASE:
            values[row] = min(measures.phase(board), 24)
        else:
            values[row] = measures.king_bucket(board, board.turn)[0]


@kernel
def measure_moves(rows: Rows, field: int, values: Float32Array) -> None:
    for row in range(len(rows)):
        values[row] = move_field(load_board(rows, row), load_label(rows, row).move, field)


class Positions:
    """Positions with their labels. Each property is a new array with a value for each position."""

    __slots__ = ("_rows",)

    def __init__(self, rows: Rows) -> None:
        self._rows = np.ascontiguousarray(rows)

    @classmethod
    def from_fens(cls, fens: Iterable[str], *, score: ArrayLike | None = None, result: ArrayLike | None = None) -> Self:
        """From FENs of four or six fields, with labels as in `replace`. A DataError names the first bad FEN."""
        rows = notation.rows_from_fens(fens)
        set_labels(rows, score, result)
        return cls(rows)

    @classmethod
    def concatenate(cls, blocks: Iterable["Positions"]) -> Self:
        return cls(np.concatenate([record.empty_rows(0), *(block._rows for block in blocks)]))

    def replace(self, *, score: ArrayLike | None = None, result: ArrayLike | None = None) -> Self:
        """A copy with other labels, for the mover: one number for all positions, or one for each.

        Scores are rounded to whole numbers, and a result is -1, 0 or 1. NaN removes a label.
        """
        rows = self._rows.copy()
        set_labels(rows, score, result)
        return type(self)(rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, which: Any) -> Self:
        """The positions under a slice, a mask, an array of indices or one index."""
        if isinstance(which, tuple):
            raise TypeError("positions have one dimension")
        return type(self)(self._rows[which].reshape(-1, record.ROW_WORDS))

    def __repr__(self) -> str:
        return f"<{len(self):,} positions>"

    def fens(self) -> list[str]:
        """As python-chess writes them: six fields, with move number 1 where there is no ply."""
        return notation.fens_of(self._rows)

    def moves(self) -> list[str]:
        """In UCI; `0000` where there is none. With Chess960 rights, castling goes to the rook's square."""
        return notation.moves_of(self._rows)

    def boards(self) -> list["chess.Board"]:
        """python-chess boards, on which `moves()` can be played. Those with Chess960 rights have `chess960` set."""
        from datapipe.board.bridge import boards_of  # Importing python-chess takes a while.

        return boards_of(self._rows)

    @property
    def score(self) -> Float32Array:
        """For the mover; NaN where there is none. Writing to this copy changes nothing: see `replace`."""
        score = fields(self._rows)["score"].astype(np.float32)
        score[score == record.NO_SCORE] = np.nan
        return score

    @property
    def result(self) -> Float32Array:
        """-1, 0 or 1 for the mover; NaN where there is none."""
        return np.take(_RESULTS, fields(self._rows)["flags"] >> 1 & 3)

    @property
    def ply(self) -> Int64Array:
        """-1 where there is none."""
        named = fields(self._rows)
        return np.where(named["flags"] & record.HAS_PLY, named["ply"].astype(np.int64), -1)

    @property
    def white_to_move(self) -> NDArray[np.bool_]:
        return np.equal(fields(self._rows)["flags"] & 1, record.WHITE)

    @property
    def piece_count(self) -> Int64Array:
        """Kings included."""
        return self._measured(_PIECE_COUNT)

    @property
    def material(self) -> Int64Array:
        """The mover's minus the opponent's: pawn 208, knight 781, bishop 825, rook 1276, queen 2538."""
        return self._measured(_MATERIAL)

    @property
    def phase(self) -> Int64Array:
        """1 for each minor piece, 2 for a rook and 4 for a queen, up to the 24 of the start."""
        return self._measured(_PHASE)

    @property
    def king_bucket(self) -> Int64Array:
        """HalfKAv2_hm's bucket, 0 to 31, for the mover's king."""
        return self._measured(_KING_BUCKET)

    @property
    def has_move(self) -> NDArray[np.bool_]:
        return np.not_equal(fields(self._rows)["move"], record.NO_MOVE)

    @property
    def in_check(self) -> NDArray[np.bool_]:
        """Whether the mover is."""
        return np.equal(self._of_move(move_fields.IN_CHECK), 1)

    @property
    def is_capture(self) -> Float32Array:
        """1 if the move captures, en passant included, and 0 if not; NaN where there is no move."""
        return self._of_move(move_fields.IS_CAPTURE)

    @property
    def is_promotion(self) -> Float32Array:
        """1, 0 or NaN, as in `is_capture`."""
        return self._of_move(move_fields.IS_PROMOTION)

    @property
    def is_en_passant(self) -> Float32Array:
        """1, 0 or NaN, as in `is_capture`."""
        return self._of_move(move_fields.IS_EN_PASSANT)

    @property
    def is_castling(self) -> Float32Array:
        """1, 0 or NaN, as in `is_capture`."""
        return self._of_move(move_fields.IS_CASTLING)

    @property
    def see(self) -> Float32Array:
        """What the move gains by static exchange, with a pawn as 100; NaN where there is no move."""
        return self._of_move(move_fields.SEE)

    def pieces(self, piece_type: int, color: bool) -> NDArray[np.uint64]:
        """Bitboards, for python-chess's piece types and colours: `pieces(chess.PAWN, chess.WHITE)`."""
        if not record.PAWN <= piece_type <= record.KING:
            raise ValueError(f"piece_type must be from 1 (pawn) to 6 (king), not {piece_type}")
        words = self._rows.view(np.uint64)
        found = ~words[:, 3] if color else words[:, 3].copy()
        for bit in range(3):
            found &= words[:, bit] if piece_type >> bit & 1 else ~words[:, bit]
        return found

    def _measured(self, which: int) -> Int64Array:
        values = np.empty(len(self), np.int64)
        measure_rows(self._rows, which, values)
        return values

    def _of_move(self, field: int) -> Float32Array:
        values = np.empty(len(self), np.float32)
        measure_moves(self._rows, field, values)
        return values


def rows_of(positions: Positions) -> Rows:
    """The records themselves, for the package's own kernels."""
    if not isinstance(positions, Positions):
        raise TypeError(f"expected Positions, not {type(positions).__name__}")
    return positions._rows
