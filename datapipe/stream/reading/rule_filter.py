"""Applying the skip rules, the `where` filters and the user's own rules to positions that are in memory."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from datapipe.board.positions import measure_moves, measure_rows
from datapipe.board.record import Rows, fields
from datapipe.files.source import Source
from datapipe.formats.lanes.records import ROWS
from datapipe.formats.spans import SALT, START, STOP, SpanReader, new_spans
from datapipe.jit.compile import BoolArray, Int64Table, compile_kernels
from datapipe.rules.builtin import rule_tables
from datapipe.rules.keys import joint_key
from datapipe.rules.own import own_rule
from datapipe.rules.skip import NO_KEY, RANDOM_RULES, RULES, as_skip
from datapipe.runtime.arena import Arena
from datapipe.sampling.draws import draw
from datapipe.sampling.select import count_bins, count_into_bins
from datapipe.sampling.thinning import ALL
from datapipe.stream.match import as_match, key_of, rules_before
from datapipe.stream.options import StreamOptions, sources_of
from datapipe.stream.reading.finding import Criteria, survivor_kernel
from datapipe.stream.reading.plan import FeedPlan, Input
from datapipe.stream.reading.scores import ScoreTables
from datapipe.stream.reading.span_filter import SpanFilter
from datapipe.stream.reading.survivors import Survivors, drop_rows
from datapipe.where.filter import where_filter

PIECE_COUNT = joint_key("piece_count")
WHERE = "where"
"""The name under which the `where` filters count what they drop."""
_MOST_BIN_SETS = 128  # With more files than this, neighbours share a set of bins.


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
        plans: Collection[FeedPlan] = (),  # Of a stream's feeds.
    ) -> None:
        match, skip = as_match(stream.match), as_skip(stream.skip)
        self.key, self.score_tables = key_of(match) if match else PIECE_COUNT, ScoreTables(sources.values())
        self.names = names
        self._own = {name: own_rule(name, rule) for name, rule in dict(skip.rules).items()}
        self._where = where_filter(stream.where)
        texts = np.full(source_count, "", object)
        texts[list(sources)] = [source.where or "" for source in sources.values()]
        self._source_filters = [(where, texts == text) for text in sorted(set(texts)) if (where := where_filter(text))]
        self._refines = bool(self._where or self._source_filters or self._own or self.key != PIECE_COUNT)

        inputs = [one for plan in plans for one in plan.inputs]
        keeps_files_apart = match and match.mix == "nnue-pytorch" and self.key == PIECE_COUNT
        self.bin_sets = min(len(inputs), _MOST_BIN_SETS) if keeps_files_apart and inputs else 1
        self._first_bins = {
            (one.source, one.number): at * self.bin_sets // len(inputs) * PIECE_COUNT.size
            for at, one in enumerate(inputs)
        }
        self._readers = {one.file.format.span_reader or ROWS for one in inputs}
        if (
            stream.holdout
            or stream.on_error == "skip"
            or not all(one.file.format.has_chunks for one in inputs)
            or not inputs
        ):
            self._readers.add(ROWS)

        # Thinning draws afresh in each epoch, so without a random rule it would keep the bins from rotating. It must
        # know each survivor's bin while decoding, and several feeds need all survivors to divide a task.
        is_random = any(getattr(skip, name) for name in RANDOM_RULES)
        self.thins = bool(match and match.mode == "pick" and is_random and not self._refines and len(plans) == 1)
        self._every_row = np.full(self.bin_sets * PIECE_COUNT.size, ALL, np.int64)
        self.cutoffs = self._every_row
        """By bin: a survivor is stored if its draw is below this. Whoever picks the rows may replace the array."""

        rules = rule_tables(rules_before(match, skip), draw(stream.seed, "rules"), pawns)
        holdout, thinning_key = float(stream.holdout), draw(stream.seed, "thinning")
        criteria = Criteria(rules, self.score_tables.scores, thinning_key, holdout, stream.split == "holdout")
        self._filter = SpanFilter(criteria, len(names), source_count, self.bin_sets, self.thins, arena)

    def compile(self) -> None:
        compile_kernels(*map(survivor_kernel, self._readers), count_into_bins)
        if self._refines:
            compile_kernels(drop_rows, measure_rows, measure_moves)

    def first_bin(self, input: Input) -> int:
        return self._first_bins[input.source, input.number]

    def filter_rows(self, rows: Rows, salt: int) -> Survivors:
        """The survivors keep their order, for which the rows' places must rise."""
        span = new_spans(1)
        span[0, [START, STOP, SALT]] = rows.ctypes.data, rows.ctypes.data + rows.nbytes, salt
        found = self.filter_spans({ROWS: span})
        assert found
        places = fields(found.rows)["place"]
        places -= np.uint32(salt)
        if not self._refines:
            return found
        order = np.argsort(places, kind="stable")
        return found._replace(rows=found.rows.take(order, axis=0), bins=found.bins[order])

    def filter_spans(self, spans: Mapping[SpanReader, Int64Table], *, thinned: bool = True) -> Survivors | None:
        """None if the spans do not fit: they have damage, a wrong cut, or a score too large to scale."""
        found = self._filter.survivors(spans, self.cutoffs if thinned else self._every_row)
        return self._refined(found) if found and self._refines else found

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
            found = self._keeping(found._replace(counts=count_bins(found.bins, self.key.size)[None]), bins >= 0, NO_KEY)
        return found

    def _keeping(self, found: Survivors, passes: BoolArray, name: str) -> Survivors:
        kept = drop_rows(found.rows, found.bins, found.sources, found.counts.ravel(), passes)
        found.skipped[self.names.index(name)] += len(found.rows) - kept
        return found._replace(rows=found.rows[:kept], bins=found.bins[:kept], sources=found.sources[:kept])
