"""From the cells of a table's columns to rows."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from datapipe.board.fen import BAD_FIELDS, read_fen
from datapipe.board.record import Label, Rows, empty_rows
from datapipe.board.uci import move_named
from datapipe.board.words import SPARE, quoted
from datapipe.formats.tabular import cells
from datapipe.formats.tabular.layout import Layout
from datapipe.formats.text.lines import (
    BIG_PLY,
    BIG_SCORE,
    ILLEGAL,
    LINE_CAUSES,
    UNSCORED,
    new_tally,
    store_fitted,
    tallied_changes,
)
from datapipe.formats.text.scores import FINE, rounded
from datapipe.jit.compile import ByteArray, Float64Array, Int64Array, Int64Table, kernel

_LABELS = ("move", "score", "ply", "result")
# A table of labels has two numbers for each of these in a row: one for White to move, and one for Black.
_MOVE, _SCORE, _PLY, _RESULT = range(0, 2 * len(_LABELS), 2)
_FIELD_OF_STATUS = {ILLEGAL: "move", BIG_SCORE: "score", BIG_PLY: "ply"}


class TableRows(NamedTuple):
    rows: Rows  # Those of the sound records.
    causes: dict[int, str]  # What is wrong with each of the other records, by its index.
    changes: Counter[str]
    unrounded_scores: Float64Array | None  # For each row, if the scores are in pawns.


@kernel
def store_records(
    fens: ByteArray,
    starts: Int64Array,
    labels: Int64Table,
    places: Int64Array,
    has_plies: bool,
    lossy: bool,
    rows: Rows,
    unrounded_scores: Float64Array,
    statuses: ByteArray,
    tally: Int64Array,
) -> int:
    """Store each record whose status is 0, or give it a status. Return the count of rows."""
    count = 0
    for record in range(len(statuses)):
        if statuses[record]:
            continue
        status, board, clock, ply, end = read_fen(fens, starts[record])
        if status == 0 and end + 1 != starts[record + 1]:
            status = BAD_FIELDS
        if status == 0:
            move = move_named(board, labels[record, _MOVE])
            score, result = labels[record, _SCORE + board.turn], labels[record, _RESULT + board.turn]
            ply, unrounded_scores[count] = labels[record, _PLY] if has_plies else ply, score / FINE
            label = Label(rounded(score), move, ply, clock, result, 0, places[record])
            status = ILLEGAL if move < 0 else store_fitted(rows, count, board, label, lossy, tally)
        statuses[record] = status
        count += status == 0
    return count


def _read_column(column: Sequence[str], read: Callable[[str], cells.Pair], causes: dict[int, str]) -> Int64Table:
    """A pair for each cell. Most columns have few different cells, and each of those is read once."""
    numbers = {cell: number for number, cell in enumerate(set(column))}
    pairs, bad = [], {}
    for cell, number in numbers.items():
        try:
            pairs.append(read(cells.cleaned(cell)))
        except cells.BadCell as error:
            pairs.append((0, 0))
            bad[number] = f"{error}: {quoted(cell)}"
    which = np.fromiter(map(numbers.__getitem__, column), np.int64, len(column))
    for record in np.flatnonzero(np.isin(which, list(bad))).tolist():
        causes.setdefault(record, bad[which[record]])
    return np.array(pairs, np.int64).reshape(-1, 2)[which]


def _read_labels(columns: Mapping[str, Sequence[str]], layout: Layout, causes: dict[int, str]) -> Int64Table:
    readers: dict[str, Callable[[str], cells.Pair]] = {
        "move": cells.read_move,
        "score": functools.partial(
            cells.read_score, view=layout.view, in_pawns=layout.in_pawns, has_mate_codes=layout.has_mate_codes
        ),
        "ply": cells.read_ply,
        "result": functools.partial(cells.read_result, view=layout.view, scale=layout.result_scale),
    }
    labels = np.empty((len(columns["fen"]), 2 * len(_LABELS)), np.int64)
    for index, field in enumerate(_LABELS):
        read = readers[field]
        labels[:, 2 * index : 2 * index + 2] = (
            _read_column(columns[field], read, causes) if field in columns else read("")
        )
    if "mate" in columns:
        mates = _read_column(columns["mate"], functools.partial(cells.read_mate, view=layout.view), causes)
        scores = labels[:, _SCORE : _SCORE + 2]
        is_filler = (mates == cells.read_mate("0", layout.view)) & (scores != UNSCORED)  # A 0 beside a score.
        np.copyto(scores, mates, where=(mates != UNSCORED) & ~is_filler)
    return labels


def read_records(columns: Mapping[str, Sequence[str]], places: Int64Array, layout: Layout, lossy: bool) -> TableRows:
    """`columns` has the cells of each field of the layout, and `places` the place of each record."""
    causes: dict[int, str] = {}
    labels = _read_labels(columns, layout, causes)
    fens = list(map(str.strip, columns["fen"]))
    text = np.frombuffer(bytearray("\n".join([*fens, "\0" * SPARE]), "ascii", "replace"), np.uint8)
    starts = np.cumsum([0, *map(len, fens)], dtype=np.int64) + np.arange(len(fens) + 1)

    rows, statuses, tally = empty_rows(len(fens)), np.zeros(len(fens), np.uint8), new_tally()
    unrounded_scores = np.empty(len(fens))
    statuses[list(causes)] = 1
    count = store_records(
        text, starts, labels, places, "ply" in columns, lossy, rows, unrounded_scores, statuses, tally
    )
    for record in np.flatnonzero(statuses).tolist():
        if record not in causes:
            status = int(statuses[record])
            cell = columns.get(_FIELD_OF_STATUS.get(status, "fen"), fens)[record]
            causes[record] = f"{LINE_CAUSES[status]}: {quoted(cell)}"
            causes[record] += f" in {quoted(fens[record])}" if status == ILLEGAL else ""
    unread = Counter({f"column {quoted(header)} not read": count for header in layout.unread})
    return TableRows(
        rows[:count], causes, tallied_changes(tally) + unread, unrounded_scores[:count] if layout.in_pawns else None
    )
