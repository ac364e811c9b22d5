"""Full legality, which the fast decoders do not all test."""

import numpy as np
from numpy.typing import NDArray

from datapipe.board.legality import IMPOSSIBLE, impossibility, is_legal
from datapipe.board.messages import move_and_fen
from datapipe.board.record import NO_MOVE, Rows, fields, load_board, load_label
from datapipe.formats.base import Decoded, Format
from datapipe.io.segment import Fault, Segment
from datapipe.jit.compile import ByteArray, kernel

_CAUSES = ("", *(f"an impossible position: {cause}" for cause in IMPOSSIBLE[1:]), "an illegal move")
_ILLEGAL_MOVE = len(IMPOSSIBLE)


@kernel
def find_illegal(rows: Rows, verdicts: ByteArray) -> None:
    for row in range(len(rows)):
        board, move = load_board(rows, row), load_label(rows, row).move
        verdicts[row] = impossibility(board)
        if verdicts[row] == 0 and move != NO_MOVE and not is_legal(board, move):
            verdicts[row] = _ILLEGAL_MOVE


def _verdicts(rows: Rows) -> NDArray[np.uint8]:
    """0 for each row whose position is possible and whose move is legal."""
    verdicts = np.empty(len(rows), np.uint8)
    find_illegal(rows, verdicts)
    return verdicts


def drop_illegal(decoded: Decoded, segment: Segment, format: Format) -> None:
    """Turn each chunk, game or record that holds something illegal into a fault."""
    verdicts = _verdicts(decoded.rows)
    illegal = np.flatnonzero(verdicts)
    if len(illegal):
        starts, ends = format.units(segment, decoded.rows)
        places = fields(decoded.rows)["place"].astype(np.int64)
        if format.places_a_byte > 1:  # Such a place is that of the row's end.
            places = (places - 1) // format.places_a_byte
        unit_of = starts.searchsorted(places, "right") - 1
        units, first = np.unique(unit_of[illegal], return_index=True)
        for unit, row in zip(units.tolist(), illegal[first].tolist(), strict=True):
            move = f" {move_and_fen(decoded.rows, row)}" if verdicts[row] == _ILLEGAL_MOVE else ""
            cause = f"{_CAUSES[verdicts[row]]}{move} (near offset {segment.offset + places[row]})"
            decoded.faults.append(Fault(segment.offset + int(starts[unit]), segment.offset + int(ends[unit]), cause))
        decoded.faults.sort()
        decoded.rows = decoded.rows[~np.isin(unit_of, units)]
