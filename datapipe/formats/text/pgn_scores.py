"""From the scores that a game's comments mention to the mover's score of each position, in kernels.

Everything is decided from the one game and the user's options, so it does not matter where a file is cut.
"""

from typing import NamedTuple

from datapipe.formats.text.lines import UNSCORED
from datapipe.formats.text.pgn_comments import (
    BRACE,
    DOUBTFUL,
    FITTING_STYLES,
    FORM,
    LIKE_BOOK,
    MINUS,
    MOVES_BEFORE,
    SIZE,
    STYLE,
)
from datapipe.formats.text.pgn_moves import CHECKED_STYLE, HAS_READ_COMMENT, RANK, SCORE
from datapipe.formats.text.pgn_styles import (
    ALONE,
    ALWAYS_WHITES,
    ANY_COMMAND,
    CLEAR_EVIDENCE,
    COUNTS_MOVES,
    LOSS_CODE,
    MOVERS,
    PLUS,
    PROFILE,
    STYLE_TABLE,
    USUAL_VIEW,
    VIEW,
    WHOLE_UNIT,
    WIN_CODE,
)
from datapipe.formats.text.scores import (
    DECIMAL,
    FINE,
    HASH_MATE,
    MATE,
    MOST_MOVES_TO_MATE,
    MOST_PLIES_TO_MATE,
    WHOLE,
    WRAPPED,
    mate_in_moves,
    read_score,
    skip_white_space,
)
from datapipe.jit.bits import lowest_bit
from datapipe.jit.compile import ByteArray, Int64Array, Int64Table, inline, routine

_NO_STYLE = -1
_CUTECHESS_MATE = 1_000_000  # Less the plies to it. From 200 plies on it is written as if it were centipawns.
_NOT_IN_PROFILE = 32767
_FROM_PROFILE, _FROM_COMMAND, _FROM_DOUBTFUL_TEXT, _FROM_TEXT = range(1, 5)  # A position keeps its highest rank.
_PAWN, _HEAVIEST_PAIR = 100 * FINE, 2


class Conventions(NamedTuple):
    """What the user has said of a file's comments."""

    view: int
    scored_after: bool


@inline
def _choose_styles(mentions: Int64Table, votes: Int64Array) -> None:
    """Give each mention the style that fits it and the most others."""
    for style in range(len(votes)):
        votes[style] = 0
    for index in range(len(mentions)):
        fitting = mentions[index, FITTING_STYLES]
        while fitting:
            votes[lowest_bit(fitting)] += 1
            fitting &= fitting - 1
    for index in range(len(mentions)):
        fitting, best, most = mentions[index, FITTING_STYLES], _NO_STYLE, 0
        while fitting:
            if votes[lowest_bit(fitting)] > most:
                best, most = lowest_bit(fitting), votes[lowest_bit(fitting)]
            fitting &= fitting - 1
        mentions[index, STYLE] = best


@inline
def _weigh_doubts(mentions: Int64Table) -> tuple[int, int]:
    """Two sets of styles, as bits: those whose doubtful mentions are scores, and those where they might be."""
    proven = possible = 0
    for index in range(len(mentions)):
        form, style = mentions[index, FORM], mentions[index, STYLE]
        if style == _NO_STYLE:
            continue
        earlier = max(index - 1, 0)
        follows = mentions[index, MOVES_BEFORE] == mentions[earlier, MOVES_BEFORE] + 1
        follows = follows and mentions[earlier, STYLE] == style
        size, step = mentions[index, SIZE], mentions[index, SIZE] - mentions[earlier, SIZE]
        if not form & DOUBTFUL or (follows and not form & ALONE and (step != 0 or size == 0)):  # As `24/8`, `30/8`.
            proven |= 1 << style
        elif form & (MINUS | PLUS | ANY_COMMAND) or (follows and form & HASH_MATE and step < 0):  # As `#3`, `#2`.
            possible |= 1 << style
    return proven, possible


@routine
def _fine_score(style: int, form: int, size: int, movers_sign: int) -> int:
    """`movers_sign` turns the text's view into the mover's."""
    sign = -movers_sign if form & MINUS else movers_sign
    counts_moves, distance = STYLE_TABLE[style, COUNTS_MOVES] != 0, size
    if form & DECIMAL:
        counts_moves, distance = False, _CUTECHESS_MATE - size // FINE
    elif form & WHOLE:
        distance = STYLE_TABLE[style, LOSS_CODE if form & MINUS else WIN_CODE] - size
    if form & (DECIMAL | WHOLE) and not 0 <= distance <= (MOST_MOVES_TO_MATE if counts_moves else MOST_PLIES_TO_MATE):
        return sign * size * (1 if form & DECIMAL else FINE * int(STYLE_TABLE[style, WHOLE_UNIT]))
    if form & HASH_MATE or (counts_moves and distance > 0):
        return FINE * mate_in_moves(sign * min(distance, MOST_MOVES_TO_MATE + 1))
    return FINE * sign * (MATE - distance)


@inline
def _offer(line: Int64Table, position: int, score: int, rank: int, checked_style: int) -> None:
    if rank > line[position, RANK]:
        line[position, SCORE], line[position, RANK], line[position, CHECKED_STYLE] = score, rank, checked_style


@inline
def _white_sign(first_white_sign: int, position: int) -> int:
    return -first_white_sign if position & 1 else first_white_sign


@inline
def _read_listed(data: ByteArray, at: int) -> tuple[int, int, int]:
    """A number of a profile: its sign or else 0, its size, and the place of the comma or bracket after it."""
    spelling, sign, size, at = read_score(data, skip_white_space(data, at), WRAPPED)
    return sign if spelling == WHOLE else 0, size, skip_white_space(data, at)


@routine
def _apply_profile(data: ByteArray, at: int, style: int, line: Int64Table, white_sign: int) -> bool:
    """Return whether it has a number for each ply that it names. If not, none of them is used."""
    first_sign, first, at = _read_listed(data, at)
    if first_sign != 1 or data[at] != ord(","):
        return False
    sign, last, scores = _read_listed(data, at + 1)
    at, position = scores, first
    while sign and data[at] == ord(","):
        sign, size, at = _read_listed(data, at + 1)
        position += 1
    if not sign or data[at] != ord("]") or position != last + 1:
        return False
    at = scores
    for position in range(first, min(last + 1, len(line))):
        sign, size, at = _read_listed(data, at + 1)
        if size != _NOT_IN_PROFILE:
            score = _fine_score(style, WHOLE | (MINUS if sign < 0 else 0), size, _white_sign(white_sign, position))
            _offer(line, position, score, _FROM_PROFILE, _NO_STYLE)
    return True


@inline
def _apply_mention(mention: Int64Array, line: Int64Table, white_sign: int, given: Conventions) -> bool:
    """Return whether there is a position for it. Only a score of the position after can precede the first move."""
    form, style = mention[FORM], mention[STYLE]
    position = mention[MOVES_BEFORE] - (0 if form & ANY_COMMAND or given.scored_after else 1)
    if position < 0:
        return False
    view, checked_style = STYLE_TABLE[style, VIEW], _NO_STYLE
    if view != ALWAYS_WHITES:
        view, checked_style = (view, style) if given.view == USUAL_VIEW else (given.view, _NO_STYLE)
    score = _fine_score(style, form, mention[SIZE], 1 if view == MOVERS else _white_sign(white_sign, position))
    rank = _FROM_COMMAND if form & ANY_COMMAND else _FROM_DOUBTFUL_TEXT if form & DOUBTFUL else _FROM_TEXT
    _offer(line, position, score, rank, checked_style)
    return True


@inline
def _count_unread(mentions: Int64Table, line: Int64Table) -> tuple[int, int]:
    """How many moves have only mentions without a style, and where the first such comment opens."""
    count = brace = 0
    line[0, HAS_READ_COMMENT] = line[0, SCORE] != UNSCORED
    for index in range(len(mentions)):
        moves = mentions[index, MOVES_BEFORE]
        if mentions[index, STYLE] == _NO_STYLE and not line[moves, HAS_READ_COMMENT]:
            count, brace = count + 1, brace if count else mentions[index, BRACE]
            line[moves, HAS_READ_COMMENT] = True  # So that the move counts once.
    return count, brace


@routine
def settle_scores(
    data: ByteArray, mentions: Int64Table, line: Int64Table, white_sign: int, given: Conventions, votes: Int64Array
) -> tuple[int, int]:
    """Give each position its fine score. Return the count of scores that were not read, and the place of the first.

    `line` includes the last position. `white_sign` is 1 if White moves first, or else -1.
    """
    for position in range(len(line)):
        line[position, SCORE], line[position, CHECKED_STYLE] = UNSCORED, _NO_STYLE
        line[position, RANK], line[position, HAS_READ_COMMENT] = 0, False
    _choose_styles(mentions, votes)
    proven, possible = _weigh_doubts(mentions)
    left_book = 0  # A bit for each style that has given a real score.
    for index in range(len(mentions)):
        form, style = mentions[index, FORM], mentions[index, STYLE]
        if style == _NO_STYLE:
            continue
        if form & DOUBTFUL and not proven >> style & 1:
            mentions[index, STYLE] = _NO_STYLE if possible >> style & 1 else style
            continue
        if form & PROFILE:
            is_read = _apply_profile(data, mentions[index, SIZE], style, line, white_sign)
        elif form & LIKE_BOOK and not left_book >> style & 1:
            is_read = True
        else:
            is_read, left_book = _apply_mention(mentions[index], line, white_sign, given), left_book | 1 << style
        line[mentions[index, MOVES_BEFORE], HAS_READ_COMMENT] |= is_read
        mentions[index, STYLE] = style if is_read else _NO_STYLE
    return _count_unread(mentions, line)


@routine
def contradicted_style(line: Int64Table) -> int:
    """The style whose usual view the game's scores are clearly against, or -1.

    The movers of two positions in a row are opponents, so their scores should have opposite signs. Each such pair is
    evidence for the view or against it, and weighs the whole pawns of its smaller score, up to two. The evidence
    against must come in an unbroken run. Engines do disagree for a while, so over the whole game it must also be
    several times the evidence for.
    """
    run = against = in_favour = 0
    contradicted = _NO_STYLE
    for position in range(1, len(line)):
        style = line[position, CHECKED_STYLE]
        if style == _NO_STYLE or line[position - 1, CHECKED_STYLE] == _NO_STYLE:
            continue
        earlier, score = line[position - 1, SCORE], line[position, SCORE]
        weight = min(min(abs(earlier), abs(score)) // _PAWN, _HEAVIEST_PAIR)
        if weight == 0 or (earlier > 0) != (score > 0):
            run, in_favour = 0, in_favour + weight
            continue
        if run and run + weight >= STYLE_TABLE[style, CLEAR_EVIDENCE]:  # One pair alone is never enough.
            contradicted = style
        run, against = run + weight, against + weight
    return contradicted if against > 4 * in_favour else _NO_STYLE
