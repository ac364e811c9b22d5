"""Which column of a table holds what, and for whom: from a known header, or else from the user's options."""

import contextlib
import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from datapipe.board.words import quoted
from datapipe.formats.columns import FIELD_OF, RESULT_SCALES, header_key, parse_columns
from datapipe.formats.options import ReadOptions
from datapipe.formats.tabular.cells import cleaned, decimal

OWN_HEADER = ("fen", "move", "score", "ply", "result")
"""What datapipe writes. Scores and results are the mover's, as in .plain, whose names these are."""

_ROLE_OF_HEADER = {**{name: name for name in (*OWN_HEADER, "mate")}, "evaluation": "score", "cp": "score"}
_LOOKS_LIKE = {
    "score": re.compile(r"eval|score|centipawn|pawns$|(?<![a-z])cp(?![a-z])"),
    "result": re.compile(r"result|outcome|winner|wdl"),
}
_MOVES_HEADER = re.compile(r"pgn|movetext|transcript|(?:(?:san|uci)[ _])?moves(?:[ _](?:san|uci))?")
_GAME_TEXT = re.compile(r'\s*(?:\[Event "|1\. ?[a-hN][a-h1-8])')
_VIEW_ADVICE = 'say so with --view white or --view mover (view="white")'


class UnclearTable(Exception):
    """Nothing of the table can be read. The message says why, and what the user can do."""


class Layout(NamedTuple):
    columns: dict[str, int]  # By field.
    view: str | None
    in_pawns: bool
    has_mate_codes: bool  # As c-chess-cli's samples have. datapipe's own tables hold any score as it is.
    result_scale: str | None
    unread: tuple[str, ...]  # The other headers of a table that is of no known kind.


def fen_header(options: ReadOptions) -> str:
    """The header by which the row of headers is found."""
    named = parse_columns(options.columns) if options.columns else []
    return next((column.header for column in named if column.role == "fen" and column.header), "fen")


def _listed(header: Sequence[str]) -> str:
    return quoted(", ".join(header)) if header else "missing"


def refuse_games(header: Sequence[str], first_row: Sequence[str]) -> None:
    """Raise UnclearTable if each row is a whole game. Call it only for a table that has no column headed FEN."""
    if any(cell.count("/") == 7 and not _GAME_TEXT.match(cell) for cell in first_row):  # A FEN under another header.
        return
    for name, cell in itertools.zip_longest(header, first_row[: len(header)], fillvalue=""):
        if _MOVES_HEADER.fullmatch(header_key(name)) or _GAME_TEXT.match(cell):
            raise _table_of_games(name)


def _table_of_games(moves_header: str) -> UnclearTable:
    return UnclearTable(
        f"this is a table of whole games, with their moves under {quoted(moves_header)}, and only a table with a "
        "position in each row can be read; write the games to a PGN file, and read that"
    )


def _first_cell(sample: Callable[[int], Sequence[str]], column: int) -> str:
    with contextlib.suppress(UnclearTable):  # Parquet's lists, for one, have no text.
        return next(iter(sample(column)), "")
    return ""


def _named_roles(columns: str, keys: list[str], width: int) -> dict[str, int]:
    named = parse_columns(columns)
    if named[0].header is None and not all(column.role in keys for column in named):
        if named[-1].place >= width:
            raise UnclearTable(f"--columns names {named[-1].place + 1} columns, and the table has {width}")
        return {column.role: column.place for column in named}
    for column in named:
        if (wanted := column.header or column.role) not in keys:
            raise UnclearTable(f"no column is headed {quoted(wanted)}; the header is {_listed(keys)}")
        if keys.count(wanted) > 1:
            raise UnclearTable(f"two columns are headed {quoted(wanted)}")
    return {column.role: keys.index(column.header or column.role) for column in named}


def _roles_of_header(keys: list[str], width: int) -> dict[str, int]:
    if "fen" not in keys:
        if width == 1:
            return {"fen": 0}
        trouble = f"no column is headed FEN (the header is {_listed(keys)})" if keys else "the table has no header"
        raise UnclearTable(
            f"{trouble}; name its columns in order and whose view they take, as in --columns fen,score,result "
            '--view white (columns="fen,score,result", view="white"); '
            "c-chess-cli's samples need --columns fen,score,result_012 --view mover"
        )
    roles: dict[str, int] = {}
    for index, key in enumerate(keys):
        role = "move" if key == "line" and "cp" in keys else _ROLE_OF_HEADER.get(key)
        if role in roles:
            raise UnclearTable(
                f"both {quoted(keys[roles[role]])} and {quoted(key)} could hold the {role}; "
                f"choose with --columns {role}=HEADER (columns=)"
            )
        if role:
            roles[role] = index
    for role, pattern in _LOOKS_LIKE.items():
        if role not in roles and (likely := next(filter(pattern.search, keys), None)):
            raise UnclearTable(
                f"the column {quoted(likely)} may hold the {role}; name the columns to read and whose view they take, "
                f"as in --columns {role}=HEADER --view white (columns=, view=), or use --columns fen for boards alone"
            )
    return roles


def _known_view(keys: list[str], roles: dict[str, int]) -> str | None:
    if set(OWN_HEADER) <= set(keys):
        return "mover"
    is_kaggles, is_lichess = "evaluation" in keys, "cp" in keys and "mate" in keys
    return "white" if (is_kaggles or is_lichess) and "score" in roles else None


def _numbers(cells: Sequence[str]) -> list[float]:
    return [number for cell in cells if (number := decimal(cleaned(cell))) is not None]


def _result_scale(results: list[float]) -> str | None:
    """Only one scale has 0.5, one has -1 and one has 2. With none of these, a 0 may be a loss or a draw."""
    if not results:
        return None
    scales = [name for name, numbers in RESULT_SCALES.items() if {*numbers} & {*results} - {0, 1}]
    if len(scales) != 1:
        seen = ", ".join(f"{number:g}" for number in sorted({*results})[:5])
        raise UnclearTable(
            f"the first results ({seen}) do not show which number is a draw; in --columns (columns=), call their "
            "column result_points if a loss, a draw and a win are 0, 0.5, 1, result_signed if they are -1, 0, 1, "
            "or result_012 if they are 0, 1, 2"
        )
    return scales[0]


def find_layout(
    header: Sequence[str], width: int, options: ReadOptions, sample: Callable[[int], Sequence[str]]
) -> Layout:
    """`header` is empty if there is none, and `sample` gives the first cells of a column. Raises UnclearTable."""
    keys = [header_key(name) for name in header]
    if "movetext" in keys and not options.columns:  # Beside it, a FEN is only where the game starts.
        raise _table_of_games(header[keys.index("movetext")])
    if fen_header(options) not in keys:
        refuse_games(header, [_first_cell(sample, column) for column in range(width)])
    roles = _named_roles(options.columns, keys, width) if options.columns else _roles_of_header(keys, width)
    known_view = None if options.columns else _known_view(keys, roles)
    view = options.view or known_view
    columns = {FIELD_OF[role]: index for role, index in roles.items()}

    results = _numbers(sample(columns["result"])) if "result" in columns else []
    if view is None and ("score" in columns or "mate" in columns):
        raise UnclearTable(f"the table does not show whether its scores are White's or the mover's; {_VIEW_ADVICE}")
    if results and not (options.view or known_view == "mover"):
        raise UnclearTable(f"the table does not show whether its results are White's or the mover's; {_VIEW_ADVICE}")
    scores = _numbers(sample(roles["score"])) if "score" in roles else []
    if 2 * sum(not score.is_integer() for score in scores) > len(scores):
        raise UnclearTable(
            "most scores are not whole centipawns; if they are pawns, call their column pawns in --columns (columns=)"
        )
    scale = "result_signed" if known_view == "mover" else next((role for role in roles if role in RESULT_SCALES), None)

    is_described = options.columns or known_view or "puzzleid" in keys
    unread = [] if is_described else [key for index, key in enumerate(keys) if key and index not in roles.values()]
    has_mate_codes = not set(OWN_HEADER) <= set(keys)
    return Layout(columns, view, "pawns" in roles, has_mate_codes, scale or _result_scale(results), tuple(unread))
