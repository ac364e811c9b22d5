"""The kernel that decodes a task's spans and applies the rules in one go, so that a skipped position is not stored."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from datapipe.board.record import Rows, occupied
from datapipe.board.tile import (
    DRAW,
    MODEL_SCORE,
    PASSING,
    PLACE,
    SCORE_AND_MOVE,
    STORED,
    is_present,
    stream_row,
    tile_board,
    tile_label,
    tile_tag,
)
from datapipe.formats.lanes.state import NEXT_GAME
from datapipe.formats.scale import TABLE_SIZE, TOO_LARGE
from datapipe.formats.spans import (
    FIRST_BIN,
    HASH,
    MISFIT,
    NO_ROOM,
    READ,
    SCORE_TABLE,
    SOURCE,
    SPAN_FIELDS,
    START,
    STOP,
    SpanReader,
)
from datapipe.jit.bits import lowest_bit, popcount
from datapipe.jit.compile import (
    ByteArray,
    Int16Array,
    Int32Array,
    Int64Array,
    Int64Table,
    inline,
    kernel,
    routine,
    variant,
)
from datapipe.jit.memory import (
    end_streaming,
    load8,
    load32,
    load64,
    load_half,
    load_halves,
    store8,
    store32,
    store64,
    store_halves,
)
from datapipe.jit.vectors import HALVES
from datapipe.rules.builtin import RuleTables, apply_rules
from datapipe.rules.chances import rescaled_score
from datapipe.rules.holdout import hashes_held_out
from datapipe.sampling.thinning import thinning_draw
from datapipe.stream.reading.scores import UNSCALED
from datapipe.stream.reading.survivors import move_row

PIECE_COUNTS = 33


class Criteria(NamedTuple):
    rules: RuleTables
    scores: Int16Array  # Of `ScoreTables`.
    thinning_key: int
    holdout: float
    wants_holdout: bool


class Scratch(NamedTuple):
    data: ByteArray  # For the reader of the spans.
    state: Int64Array
    tile: Int64Array


class Counts(NamedTuple):
    skipped: Int64Array  # By rule.
    survivors: Int64Array  # By bin.


class SurvivorRoom(NamedTuple):
    """Room for the survivors that are stored."""

    size: int  # A kernel may go a tile past it.
    cutoffs: Int64Array  # A survivor is stored if its draw is below that of its bin.
    rows: Rows
    bins: Int32Array
    origins: Int32Array  # The number of each row's span, and in the end that of its source.
    draws: ByteArray


@routine
def _scale_scores(tile: Int64Array, used: int, spans: Int64Table, scores: Int16Array) -> bool:
    """Return whether they all fit."""
    for at in range(used):
        table, half = spans[tile_tag(tile, at), SCORE_TABLE], load_half(tile, SCORE_AND_MOVE + at)
        if table != UNSCALED:
            score = scores[(table - 1) * TABLE_SIZE + (half & 0xFFFF)]
            store_halves(tile, SCORE_AND_MOVE + at, half & ~0xFFFF | score & 0xFFFF)
            if score == TOO_LARGE and is_present(tile, at):
                return False
    return True


@routine
def _note_model_scores(tile: Int64Array, used: int, spans: Int64Table, pawn_factors: Int64Array) -> None:
    for at in range(used):
        factor = pawn_factors[spans[tile_tag(tile, at), SOURCE]]
        store_halves(tile, MODEL_SCORE + at, rescaled_score(tile_label(tile, at).score, factor))


@routine
def _store_survivors(
    tile: Int64Array, used: int, spans: Int64Table, key: int, survivors: Int64Array, output: SurvivorRoom, kept: int
) -> int:
    """Count all of the tile's survivors, and add those that are not thinned out to the `kept`. Return the new count."""
    _, cutoffs, rows, bins, origins, draws = output
    for at in range(0, used, HALVES):
        store_halves(tile, DRAW + at, thinning_draw(key, load_halves(tile, PLACE + at)))
    stored = 0
    for start in range(0, used, 64):
        passing = load64(tile, PASSING + (start >> 6))
        while passing:
            at = start + lowest_bit(passing)
            bin = popcount(occupied(tile_board(tile, at)))
            if len(survivors) > PIECE_COUNTS:
                bin += load64(spans, tile_tag(tile, at) * SPAN_FIELDS + FIRST_BIN)
            store64(survivors, bin, load64(survivors, bin) + 1)
            store_halves(tile, STORED + stored, bin << 8 | at)  # Always, since a branch could not be predicted.
            stored += load_half(tile, DRAW + at) < load64(cutoffs, bin)
            passing &= passing - 1
    for number in range(stored):
        at, bin = load_half(tile, STORED + number) & 0xFF, load_half(tile, STORED + number) >> 8
        stream_row(tile, at, rows, kept + number)
        store32(bins, kept + number, bin)
        store32(origins, kept + number, tile_tag(tile, at))
        store8(draws, kept + number, load_half(tile, DRAW + at))
    return kept + stored


@routine
def _judge_tile(
    tile: Int64Array, used: int, spans: Int64Table, criteria: Criteria, counts: Counts, output: SurvivorRoom, kept: int
) -> int:
    """Return the new count of stored survivors, or MISFIT for a score that scaling makes too large."""
    if len(criteria.scores) and not _scale_scores(tile, used, spans, criteria.scores):
        return MISFIT
    if len(criteria.rules.pawn_factors):
        _note_model_scores(tile, used, spans, criteria.rules.pawn_factors)
    apply_rules(criteria.rules, tile, used, counts.skipped)
    return _store_survivors(tile, used, spans, criteria.thinning_key, counts.survivors, output, kept)


@routine
def _remove_unwanted(spans: Int64Table, output: SurvivorRoom, first: int, stop: int) -> int:
    """Remove the rows whose spans have any bytes, and return where the others end. They keep their order."""
    _, _, rows, bins, origins, draws = output
    for row in range(first, stop):
        span = load32(origins, row)
        move_row(rows, row, first)
        store32(bins, first, load32(bins, row))
        store32(origins, first, span)
        store8(draws, first, load8(draws, row))
        first += load64(spans, span * SPAN_FIELDS + START) == load64(spans, span * SPAN_FIELDS + STOP)
    return first


_TakeBack = Callable[[Int64Table, int, Criteria, Scratch, Counts, SurvivorRoom, Int64Array, int, int], int]


def _game_remover(reader: SpanReader) -> _TakeBack:
    """A part of a kernel that takes back the games on the other side of the holdout, and counts them in `unwanted`.

    A game's side is known only at its end, when its rows have been judged. Decoding the unwanted games again to count
    what they added is cheaper than holding every game back, since they are usually few.
    """
    take_again, fill = reader.take_again, reader.fill
    if take_again is None:
        return inline(lambda spans, first_game, criteria, scratch, unwanted, output, read, first_row, kept: kept)

    @routine
    @variant(reader.name)
    def take_back(
        spans: Int64Table,
        first_game: int,
        criteria: Criteria,
        scratch: Scratch,
        unwanted: Counts,
        output: SurvivorRoom,
        read: Int64Array,
        first_row: int,
        kept: int,
    ) -> int:
        data, state, tile = scratch
        stop_game = state[NEXT_GAME]
        for game in range(first_game, stop_game):
            if hashes_held_out(spans[game, HASH], criteria.holdout) == criteria.wants_holdout:
                spans[game, STOP] = spans[game, START]  # From here on, only unwanted games have any bytes.
        kept = _remove_unwanted(spans, output, first_row, kept)
        take_again(data, spans, state, tile, first_game, stop_game, 0)
        used = fill(data, spans, state, tile)
        while used:
            _judge_tile(tile, used, spans, criteria, unwanted, output, kept)
            used = fill(data, spans, state, tile)
        for game in range(first_game, stop_game):
            read[spans[game, SOURCE]] -= spans[game, READ]
        return kept

    return take_back


@functools.cache
def survivor_kernel(reader: SpanReader) -> Any:
    begin, fill, fits, take_back = reader.begin, reader.fill, reader.fits, _game_remover(reader)

    @kernel
    @variant(reader.name)
    def find_survivors(
        spans: Int64Table,
        count: int,
        criteria: Criteria,
        scratch: Scratch,
        counts: Counts,
        unwanted: Counts,
        output: SurvivorRoom,
        read: Int64Array,
        first_row: int,
    ) -> int:
        """Store survivors of the first `count` spans from `first_row` on. Return where they end, NO_ROOM or MISFIT.

        With a holdout, the table has room for games after those spans. `read` counts the positions by source.
        """
        (data, state, tile), kept, lists_games = scratch, first_row, len(spans) > count
        begin(data, spans, state, tile, count, count if lists_games else 0)
        used = fill(data, spans, state, tile)
        while used:
            kept = _judge_tile(tile, used, spans, criteria, counts, output, kept)
            if kept == MISFIT or kept > output.size:
                return MISFIT if kept == MISFIT else NO_ROOM
            used = fill(data, spans, state, tile)
        end_streaming()
        if not fits(spans[:count], state):
            return MISFIT
        if lists_games:
            kept = take_back(spans, count, criteria, scratch, unwanted, output, read, first_row, kept)
            end_streaming()
        for number in range(count):
            read[spans[number, SOURCE]] += spans[number, READ]
        for row in range(first_row, kept if len(read) > 1 else 0):
            output.origins[row] = spans[output.origins[row], SOURCE]
        return kept

    return find_survivors
