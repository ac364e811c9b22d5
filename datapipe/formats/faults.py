"""Small operations on damaged ranges."""

from collections.abc import Iterable

from datapipe.formats.base import Fault, Piece, empty_piece


def merged(faults: Iterable[Fault]) -> list[Fault]:
    """In file order, with those that touch made one. That has the cause of the first."""
    joined: list[Fault] = []
    for fault in sorted(faults):
        if joined and fault.start <= joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(joined[-1].end, fault.end))
        else:
            joined.append(fault)
    return joined


def emptied(piece: Piece, faults: list[Fault]) -> Piece:
    """What is left of a piece when none of it can be trusted."""
    return Piece(empty_piece().data, piece.offset, faults, None if piece.runs is None else piece.runs[:0])
