"""The positions that pass the skip rules, and the kernel that finds them among a task's spans."""

from typing import NamedTuple

import numpy as np

from datapipe.board.record import ROW_BYTES, ROW_WORDS, Rows
from datapipe.board.tile import TILE_ROWS, is_present, look_up_score, put_pawn_factor, put_rows, tile_tag
from datapipe.formats.binpack.decode import MISFIT, NO_ROOM
from datapipe.formats.binpack.lanes import fill_tile, games_end, gather_spans, open_spans, spans_fit
from datapipe.formats.scale import TABLE_SIZE, TOO_LARGE
from datapipe.formats.spans import HASH, READ, SALT, SCORE_TABLE, SOURCE, START, STOP
from datapipe.jit.compile import (
    BoolArray,
    ByteArray,
    Int16Array,
    Int32Array,
    Int64Array,
    Int64Table,
    inline,
    kernel,
    routine,
)
from datapipe.jit.memory import end_streaming, load8, load64, store32, store64
from datapipe.rules.builtin import Kept, RuleTables, apply_rules
from datapipe.rules.holdout import hashes_held_out
from datapipe.sampling.select import count_bins
from datapipe.stream.reading.scores import UNSCALED


class Survivors(NamedTuple):
    rows: Rows
    bins: Int32Array
    sources: Int32Array  # The number of each row's source. It is empty if the stream has only one.
    have: Int64Array  # The rows in each bin.
    read: Int64Array  # The positions that were read, by source.
    skipped: Int64Array  # By rule.
    read_count: int

    def part(self, start: int, stop: int) -> "Survivors":
        """The survivors and the counts that stand for a stretch of the positions read, in proportion."""

        def counts_at(counts: Int64Array, position: int) -> Int64Array:
            return np.diff(counts.cumsum() * position // self.read_count, prepend=0)

        fates = np.concatenate([[len(self.rows)], self.skipped])
        before, after = counts_at(fates, start), counts_at(fates, stop)
        ours = slice(before[0], after[0])
        rows, bins, sources = self.rows[ours], self.bins[ours], self.sources[ours]
        read = counts_at(self.read, stop) - counts_at(self.read, start)
        return Survivors(
            rows, bins, sources, count_bins(bins, len(self.have)), read, (after - before)[1:], stop - start
        )


def block_size(count: int) -> int:
    """The rows' worth of memory that so many rows take with their bins and sources."""
    return count + 8 * count // ROW_BYTES + 1


def block_arrays(memory: Rows, count: int, has_sources: bool) -> tuple[Rows, Int32Array, Int32Array]:
    """The rows, the bins and the sources, which lie end to end in the memory."""
    beside = memory[count:].view(np.int32).ravel()
    return memory[:count], beside[:count], beside[count : 2 * count if has_sources else count]


class Settings(NamedTuple):
    rules: RuleTables
    scores: Int16Array  # Of `ScoreTables`.
    holdout: float
    wants_holdout: bool


class Scratch(NamedTuple):
    packed: ByteArray  # Room for a copy of the packed spans.
    decoder: Int64Array
    tile: Int64Array
    unwanted_skips: Int64Array


class Output(NamedTuple):
    size: int  # The survivors that have room. A kernel may go a tile past it.
    kept: Kept
    halves: Int32Array  # The memory of the rows. Right after the last come their bins, and then their sources.
    skipped: Int64Array  # These three start as zeros.
    have: Int64Array
    read: Int64Array


@routine
def _scale_scores(tile: Int64Array, used: int, spans: Int64Table, scores: Int16Array) -> bool:
    """Return whether they all fit."""
    for at in range(used):
        table = spans[tile_tag(tile, at), SCORE_TABLE]
        if table != UNSCALED:
            score = look_up_score(tile, at, scores, (table - 1) * TABLE_SIZE)
            if score == TOO_LARGE and is_present(tile, at):
                return False
    return True


@routine
def _note_pawns(tile: Int64Array, used: int, spans: Int64Table, pawn_factors: Int64Array) -> None:
    for at in range(used if len(pawn_factors) else 0):
        put_pawn_factor(tile, at, pawn_factors[spans[tile_tag(tile, at), SOURCE]])


@routine
def _filter_packed(
    spans: Int64Table, settings: Settings, scratch: Scratch, skipped: Int64Array, output: Output, kept: int, adds: bool
) -> int:
    """Decode the open spans and apply the rules in one go, so that a skipped position never leaves the cache.

    Return the new count of survivors, or MISFIT for a score that scaling makes too large.
    """
    used = 1
    while used and kept <= output.size:
        used = fill_tile(scratch.packed, spans, scratch.decoder, scratch.tile)
        if len(settings.scores) and not _scale_scores(scratch.tile, used, spans, settings.scores):
            return MISFIT
        _note_pawns(scratch.tile, used, spans, settings.rules.pawn_factors)
        end = apply_rules(settings.rules, scratch.tile, used, skipped, output.kept, kept)
        kept = end if adds else kept
    return kept


@inline
def _move_row(rows: Rows, row: int, to: int) -> None:
    for word in range(ROW_WORDS):
        store64(rows, to * ROW_WORDS + word, load64(rows, row * ROW_WORDS + word))


@routine
def _take_back_games(
    spans: Int64Table, first: int, settings: Settings, scratch: Scratch, output: Output, kept: int
) -> int:
    """Take back the survivors and the counts of the games that are on the other side of the holdout.

    A game's side is known only at its end, when its rows have been judged. Decoding the unwanted games again to count
    what they added is cheaper than holding every game back, since they are usually few.
    """
    stop, (rows, bins, tags) = games_end(scratch.decoder), output.kept
    for game in range(first, stop):
        if hashes_held_out(spans[game, HASH], settings.holdout) == settings.wants_holdout:
            spans[game, STOP] = spans[game, START]  # From here on, only unwanted games have any bytes.
    end_streaming()
    for row in range(kept - 1, -1, -1):
        if spans[tags[row], START] < spans[tags[row], STOP]:
            kept -= 1
            _move_row(rows, kept, row)
            bins[row], tags[row] = bins[kept], tags[kept]
    open_spans(scratch.packed, spans, first, stop, 0, scratch.decoder)
    _filter_packed(spans, settings, scratch, scratch.unwanted_skips, output, kept, False)
    for rule in range(len(scratch.unwanted_skips)):
        output.skipped[rule] -= scratch.unwanted_skips[rule]
    for game in range(first, stop):
        output.read[spans[game, SOURCE]] -= spans[game, READ]
    return kept


@kernel
def find_survivors(
    spans: Int64Table, packed_count: int, count: int, settings: Settings, scratch: Scratch, output: Output
) -> int:
    """Return the count of survivors, NO_ROOM or MISFIT. The spans of rows keep their order.

    `spans` has the packed spans and then those of rows, `count` in all. With a holdout, room for games follows.
    """
    kept, (_, bins, tags), tile = 0, output.kept, scratch.tile
    if packed_count:
        gather_spans(spans[:packed_count], scratch.packed)
        open_spans(scratch.packed, spans, 0, packed_count, count if settings.holdout else 0, scratch.decoder)
        kept = _filter_packed(spans, settings, scratch, output.skipped, output, kept, True)
        if kept > output.size:
            return NO_ROOM
        if kept == MISFIT or not spans_fit(spans[:packed_count], scratch.decoder):
            return MISFIT
        if settings.holdout:
            kept = _take_back_games(spans, count, settings, scratch, output, kept)
    for number in range(packed_count, count):
        span = spans[number]
        span[READ] = (span[STOP] - span[START]) // ROW_BYTES
        if kept + span[READ] > output.size:
            return NO_ROOM
        for first in range(0, span[READ], TILE_ROWS):
            size = min(TILE_ROWS, span[READ] - first)
            used = put_rows(span[START] + first * ROW_BYTES, size, span[SALT], number, tile)
            _note_pawns(tile, used, spans, settings.rules.pawn_factors)
            kept = apply_rules(settings.rules, tile, used, output.skipped, output.kept, kept)
    end_streaming()
    for number in range(count):
        output.read[spans[number, SOURCE]] += spans[number, READ]
    first_bin = kept * ROW_BYTES // 4
    for row in range(kept):
        bin = load8(bins, row)
        store64(output.have, bin, load64(output.have, bin) + 1)
        store32(output.halves, first_bin + row, bin)
    for row in range(kept if len(output.read) > 1 else 0):
        output.halves[first_bin + kept + row] = spans[tags[row], SOURCE]
    return kept


@kernel
def drop_rows(rows: Rows, bins: Int32Array, sources: Int32Array, have: Int64Array, passes: BoolArray) -> int:
    """Fill the places of the rows that do not pass with the last rows, which moves the fewest. Return the new count."""
    kept = len(rows)
    for row in range(kept - 1, -1, -1):
        if not passes[row]:
            kept -= 1
            have[bins[row]] -= 1
            _move_row(rows, kept, row)
            bins[row] = bins[kept]
            if len(sources):
                sources[row] = sources[kept]
    return kept
