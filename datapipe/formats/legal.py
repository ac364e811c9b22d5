"""Full legality, which the fast decoders do not all test."""

import numpy as np
from numpy.typing import NDArray

from datapipe.board.legality import IMPOSSIBLE, impossibility, is_legal
from datapipe.board.record import NO_MOVE, STARTS_CHAIN, Rows, fields, load_board, load_label
from datapipe.formats.base import Decoded, Fault, Format, Piece
from datapipe.formats.binpack.decode import HEADER_BYTES
from datapipe.formats.binpack.lanes import START, STOP
from datapipe.formats.records import RecordFormat
from datapipe.jit.compile import Int64Array, kernel

_CAUSES = ("", *(f"an impossible position: {cause}" for cause in IMPOSSIBLE[1:]), "an illegal move")
_ILLEGAL_MOVE = len(IMPOSSIBLE)


@kernel
def _judge(rows: Rows, verdicts: NDArray[np.uint8]) -> None:
    for row in range(len(rows)):
        board, move = load_board(rows, row), load_label(rows, row).move
        verdicts[row] = impossibility(board)
        if verdicts[row] == 0 and move != NO_MOVE and not is_legal(board, move):
            verdicts[row] = _ILLEGAL_MOVE


def judge(rows: Rows) -> NDArray[np.uint8]:
    """0 for each row whose position is possible and whose move is legal."""
    verdicts = np.empty(len(rows), np.uint8)
    _judge(rows, verdicts)
    return verdicts


def _units(rows: Rows, piece: Piece, format: Format) -> tuple[Int64Array, Int64Array, Int64Array]:
    """What stands or falls together: each one's first and last offset in the piece, and each row's own offset."""
    places = fields(rows)["place"].astype(np.int64)
    if piece.runs is not None:
        return piece.runs[:, START] - HEADER_BYTES, piece.runs[:, STOP], (places - 1) // 8  # Bits, to a row's end.
    by_game = format.has_chains and not isinstance(format, RecordFormat)
    starts = places[fields(rows)["flags"] & STARTS_CHAIN != 0] if by_game else places
    return starts, np.append(starts[1:], piece.size), places


def drop_illegal(decoded: Decoded, piece: Piece, format: Format) -> None:
    """Turn each chunk, game or record that holds something illegal into a fault."""
    verdicts = judge(decoded.rows)
    illegal = np.flatnonzero(verdicts)
    if len(illegal):
        starts, ends, places = _units(decoded.rows, piece, format)
        unit_of = starts.searchsorted(places, "right") - 1
        units, first = np.unique(unit_of[illegal], return_index=True)
        for unit, row in zip(units.tolist(), illegal[first].tolist(), strict=True):
            cause = f"{_CAUSES[verdicts[row]]} (near offset {piece.offset + places[row]})"
            decoded.faults.append(Fault(piece.offset + int(starts[unit]), piece.offset + int(ends[unit]), cause))
        decoded.faults.sort()
        decoded.rows = decoded.rows[~np.isin(unit_of, units)]
