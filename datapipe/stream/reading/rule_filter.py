"""Applying the skip rules, the `where` filters and the user's own rules to positions that are in memory."""

from collections.abc import Mapping, Sequence

import numpy as np

from datapipe.board.positions import measure_moves, measure_rows
from datapipe.board.record import ROW_BYTES, ROW_WORDS, Rows, fields
from datapipe.board.tile import TILE_ROWS, new_tile
from datapipe.files.source import Source
from datapipe.formats.binpack.decode import BITS_A_ROW, MISFIT, NO_ROOM, most_rows
from datapipe.formats.binpack.plies import new_decoder
from datapipe.formats.binpack.stem import STEM_BYTES
from datapipe.formats.spans import SALT, SPAN_FIELDS, START, STOP, new_spans
from datapipe.io.segment import PADDING
from datapipe.jit.compile import BoolArray, Int64Table, compile_kernels
from datapipe.rules.builtin import Kept, rule_tables
from datapipe.rules.keys import joint_key
from datapipe.rules.own import own_rule
from datapipe.rules.skip import NO_KEY, RULES, as_skip
from datapipe.runtime.arena import Arena
from datapipe.sampling.draws import draw
from datapipe.sampling.select import count_bins, count_into_bins
from datapipe.stream.match import as_match, key_of, rules_before
from datapipe.stream.options import StreamOptions, sources_of
from datapipe.stream.reading.scores import ScoreTables
from datapipe.stream.reading.survivors import (
    Output,
    Scratch,
    Settings,
    Survivors,
    block_arrays,
    block_size,
    drop_rows,
    find_survivors,
)
from datapipe.where.filter import where_filter

PIECE_COUNT = joint_key("piece_count")
WHERE = "where"
"""The name under which the `where` filters count what they drop."""


def rule_names(stages: Sequence[StreamOptions]) -> list[str]:
    """The names of the counters of skipped positions. The built-in rules come first."""
    names = [*RULES]
    for stage in stages:
        if stage.where or any(source.where for source in sources_of(stage)[0]):
            names.append(WHERE)
        names += dict(as_skip(stage.skip).rules)
        if (match := as_match(stage.match)) and key_of(match) != PIECE_COUNT:
            names.append(NO_KEY)
    return list(dict.fromkeys(names))


class RuleFilter:
    """Any thread may call it. A random rule's verdict on a position depends on the seed and its salted place alone."""

    def __init__(
        self,
        stream: StreamOptions,
        sources: Mapping[int, Source],
        source_count: int,
        names: list[str],
        arena: Arena,
        pawns: Sequence[float] = (),  # By source. Without any, each has the usual pawn.
    ) -> None:
        match, skip = as_match(stream.match), as_skip(stream.skip)
        self.key, self.score_tables = key_of(match) if match else PIECE_COUNT, ScoreTables(sources.values())
        self._source_count, self.names, self._arena = source_count, names, arena
        rules = rule_tables(rules_before(match, skip), draw(stream.seed, "rules"), pawns)
        self._settings = Settings(rules, self.score_tables.scores, float(stream.holdout), stream.split == "holdout")
        self._own = {name: own_rule(name, rule) for name, rule in dict(skip.rules).items()}
        self._where = where_filter(stream.where)
        texts = np.full(source_count, "", object)
        texts[list(sources)] = [source.where or "" for source in sources.values()]
        self._source_filters = [(where, texts == text) for text in sorted(set(texts)) if (where := where_filter(text))]
        self._refines = bool(self._where or self._source_filters or self._own or self.key != PIECE_COUNT)

    def compile(self) -> None:
        compile_kernels(find_survivors, count_into_bins)
        if self._refines:
            compile_kernels(drop_rows, measure_rows, measure_moves)

    def filter_rows(self, rows: Rows, salt: int) -> Survivors:
        """The survivors keep their order, for which the rows' places must rise."""
        span = new_spans(1)
        span[0, [START, STOP, SALT]] = rows.ctypes.data, rows.ctypes.data + rows.nbytes, salt
        found = self.filter_spans(new_spans(0), span)
        assert found
        places = fields(found.rows)["place"]
        places -= np.uint32(salt)
        if not self._refines:
            return found
        order = np.argsort(places, kind="stable")
        return found._replace(rows=found.rows.take(order, axis=0), bins=found.bins[order])

    def filter_spans(self, packed: Int64Table, rows: Int64Table) -> Survivors | None:
        """None if the packed spans do not fit: they have damage, a wrong cut, or a score too large to scale."""
        packed_bytes, row_bytes = (int((spans[:, STOP] - spans[:, START]).sum()) for spans in (packed, rows))
        count, scratch_arena = len(packed) + len(rows), self._arena.scratch
        games = packed_bytes // STEM_BYTES if self._settings.holdout else 0
        for bits_a_row in BITS_A_ROW:
            spans = scratch_arena.empty(np.int64, count + games, SPAN_FIELDS)
            np.concatenate([packed, rows], out=spans[:count])
            scratch = Scratch(
                scratch_arena.take(packed_bytes + PADDING), new_decoder(), new_tile(), np.zeros(len(RULES), np.int64)
            )
            output = self._new_output(most_rows(packed_bytes, bits_a_row) + row_bytes // ROW_BYTES)
            kept = find_survivors(spans, len(packed), count, self._settings, scratch, output)
            if kept != NO_ROOM:
                break
        if kept == MISFIT:
            return None
        arrays = block_arrays(self._arena.fit(output.kept.rows[: block_size(kept)]), kept, self._source_count > 1)
        found = Survivors(*arrays, output.have, output.read, output.skipped, int(output.read.sum()))
        return self._refined(found) if self._refines else found

    def _new_output(self, size: int) -> Output:
        most, arena = size + TILE_ROWS, self._arena
        rows = arena.empty(np.int64, block_size(most), ROW_WORDS)
        kept = Kept(rows, arena.scratch.take(most), arena.scratch.empty(np.int32, most))
        counts = (np.zeros(size, np.int64) for size in (len(self.names), PIECE_COUNT.size, self._source_count))
        return Output(size, kept, rows.view(np.int32).ravel(), *counts)

    def _refined(self, found: Survivors) -> Survivors:
        """Apply the `where` filters, the user's rules and the match's own key, in that order."""
        if self._where:
            found = self._keeping(found, self._where(found.rows), WHERE)
        for where, applies in self._source_filters:
            if found.read[applies].any():
                passes = where(found.rows)
                is_for_all = not found.read[~applies].any()
                found = self._keeping(found, passes if is_for_all else passes | ~applies[found.sources], WHERE)
        for name, rule in self._own.items():
            if len(found.rows):
                found = self._keeping(found, ~rule(found.rows), name)
        if self.key != PIECE_COUNT:
            bins = self.key.bins(found.rows)
            found = found._replace(bins=np.maximum(bins, 0))
            found = self._keeping(found._replace(have=count_bins(found.bins, self.key.size)), bins >= 0, NO_KEY)
        return found

    def _keeping(self, found: Survivors, passes: BoolArray, name: str) -> Survivors:
        kept = drop_rows(found.rows, found.bins, found.sources, found.have, passes)
        found.skipped[self.names.index(name)] += len(found.rows) - kept
        return found._replace(rows=found.rows[:kept], bins=found.bins[:kept], sources=found.sources[:kept])
