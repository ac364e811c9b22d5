"""What the text of a table's cell means.

Each reader gives two numbers: the mover's value if White is to move, and the mover's value if Black is. Scores are fine
scores, which are not yet rounded to centipawns.
"""

import re
from typing import TypeAlias

from datapipe.board.fen import NO_PLY
from datapipe.board.record import DRAW, LOSS, NO_RESULT, NO_SCORE, WIN
from datapipe.board.words import word
from datapipe.formats.columns import RESULT_SCALES
from datapipe.formats.text.lines import UNSCORED
from datapipe.formats.text.scores import FINE, MOST_MOVES_TO_MATE, mate_in_moves

Pair: TypeAlias = tuple[int, int]

_MISSING = {"", "-", "*", "nan", "na", "n/a", "<na>", "null", "none"}
_NO_MOVES = {"0000", "0", "(none)", "a1a1", "a9a9"}  # A spreadsheet saves 0000 as 0.
_WHITE_RESULTS = {
    **dict.fromkeys(("1-0", "1:0", "white"), WIN),
    **dict.fromkeys(("0-1", "0:1", "black"), LOSS),
    **dict.fromkeys(("1/2-1/2", "½-½", "0.5-0.5", "0,5-0,5", "1/2:1/2", "½:½", "1/2", "½", "draw"), DRAW),
}
_FORFEITS = {"0-0", "0:0"}
_WIN_CODE, _LOSS_CODE = 32767, -32768  # c-chess-cli writes a mate in n moves as one of these, brought n nearer to 0.
_DASHES = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")
# Data frames write 12 as 12.0. Three zeros are left out, because 12,000 may be twelve thousand.
_WHOLE = re.compile(r"([+-]?[0-9]{1,12})(?:[.,]00?)?")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]{1,9}(?:[.,][0-9]*)?|[.,][0-9]+)(?:e-[0-9]{1,3})?")
_SCIENTIFIC = re.compile(r"[+-]?[0-9](?:[.,][0-9]*)?e\+?0{0,2}[0-9]")  # As NumPy writes 150: 1.5e+02.
_MATE = re.compile(r"[+-]?#[+-]?[0-9]")
_UCI = re.compile(r"[a-h][1-8][a-h][1-8][nbrq]?")


class BadCell(Exception):
    """The message is the cause."""


def cleaned(cell: str) -> str:
    """The form that the readers take, which is empty for a missing value.

    An apostrophe at the start is how a spreadsheet keeps `+150` from being a formula.
    """
    text = cell.replace("\ufeff", "").strip().removeprefix("'").translate(_DASHES).lower()
    return "" if text in _MISSING else text


def decimal(text: str) -> float | None:
    return float(text.replace(",", ".")) if _DECIMAL.fullmatch(text) or _SCIENTIFIC.fullmatch(text) else None


def _whole(text: str, cause: str) -> int:
    if found := _WHOLE.fullmatch(text):
        return int(found[1])
    if _SCIENTIFIC.fullmatch(text) and (number := float(text.replace(",", "."))).is_integer():
        return int(number)
    raise BadCell(cause)


def _for_movers(score: int, view: str | None) -> Pair:
    return score, -score if view == "white" else score


def _mate_for_movers(moves: int, view: str | None) -> Pair:
    white, black = _for_movers(moves, view)
    return FINE * mate_in_moves(white), FINE * mate_in_moves(black)


def read_mate(text: str, view: str | None) -> Pair:
    """A mate in so many moves, which are negative when the side of the view is mated."""
    if not text:
        return UNSCORED, UNSCORED
    moves = _whole(text, "a mate must be a whole number of moves")
    if abs(moves) > MOST_MOVES_TO_MATE:
        raise BadCell(f"a mate must be within {MOST_MOVES_TO_MATE} moves")
    return _mate_for_movers(moves, view)


def read_score(text: str, view: str | None, in_pawns: bool, has_mate_codes: bool) -> Pair:
    if not text:
        return UNSCORED, UNSCORED
    if _MATE.match(text):
        return read_mate(text.replace("#", "", 1), view)
    if in_pawns:
        pawns = decimal(text)
        if pawns is None:
            raise BadCell("a score in pawns must be a number, or a mate such as #-3")
        return _for_movers(round(100 * FINE * pawns), view)
    cause = "the score must be whole centipawns with no separator, or a mate such as #-3 (--columns can name pawns)"
    score = _whole(text.removesuffix("cp").rstrip(), cause)
    if has_mate_codes and 0 < _WIN_CODE - score <= MOST_MOVES_TO_MATE:
        return _mate_for_movers(_WIN_CODE - score, view)
    if has_mate_codes and 0 <= score - _LOSS_CODE <= MOST_MOVES_TO_MATE:
        return _mate_for_movers(_LOSS_CODE - score, view)
    return (UNSCORED, UNSCORED) if score == NO_SCORE else _for_movers(FINE * score, view)


def read_result(text: str, view: str | None, scale: str | None) -> Pair:
    """`1-0` and its like say who won, whatever the view. A number needs a view, and a name from RESULT_SCALES."""
    if not text or text in _FORFEITS:
        return NO_RESULT, NO_RESULT
    if for_white := _WHITE_RESULTS.get(text.replace(" ", "")):
        return for_white, LOSS + WIN - for_white
    if scale is None or view is None:
        roles = ", ".join(RESULT_SCALES)
        raise BadCell(f"the result must be 1-0, 0-1 or 1/2-1/2; a number needs --view, and in --columns one of {roles}")
    number, numbers = decimal(text), RESULT_SCALES[scale]
    if number not in numbers:
        raise BadCell("the result must be {:g}, {:g} or {:g} for a loss, a draw or a win".format(*numbers))
    result = LOSS + numbers.index(number)
    return result, LOSS + WIN - result if view == "white" else result


def read_ply(text: str) -> Pair:
    cause = "the ply must be a whole number from 0"
    ply = _whole(text, cause) if text else NO_PLY
    if ply < NO_PLY:  # That is -1, which is also what `Positions.ply` gives for none.
        raise BadCell(cause)
    return ply, ply


def read_move(text: str) -> Pair:
    """The first of a line of moves, as a word for `move_named`."""
    name = text.split(maxsplit=1)[0] if text else "0000"
    if name in _NO_MOVES:
        name = "0000"
    elif not _UCI.fullmatch(name):
        raise BadCell("the move must be in UCI, such as e2e4")
    return word(name), word(name)
