"""Opening a stream's files, and grouping them into feeds."""

import dataclasses
import math
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from datapipe.files.file import DataFile, open_files
from datapipe.files.source import Source
from datapipe.io.urls import shown
from datapipe.runtime.arena import Arena
from datapipe.stream.options import StreamOptions, sources_of
from datapipe.stream.reading.plan import TRACKS, WHOLE, FeedPlan, Input, total_work

_SMALLEST_TASK = WHOLE // 256
_STAGED_TASKS = 128  # What is left of a task is passed over when a stage ends, so a round should have many.
_LONGER_CHUNKS = 1.001  # Stockfish's chunks are a little longer than a segment.


class StageSources(NamedTuple):
    """What one stage reads. Sources and feeds keep their numbers through all stages."""

    sources: dict[int, Source]
    plans: dict[int, FeedPlan]  # By feed.
    weights: dict[int, float] | None  # By feed.

    @property
    def inputs(self) -> list[Input]:
        return [one for plan in self.plans.values() for one in plan.inputs]


class _Member(NamedTuple):
    """A source as one stage has it."""

    source: Source
    weight: float | None


class OpenSources:
    """A source with a weight is a feed of its own. The others share a feed with those that are in the same stages."""

    def __init__(
        self, stages: Sequence[StreamOptions], rank: int, world_size: int, arena: Arena, share_seed: int | None = None
    ) -> None:
        numbers: dict[tuple[str, int], int] = {}
        members = [_numbered(stage, numbers) for stage in stages]
        self.names = [shown(path) for path, _ in numbers]
        inputs = _open([item for stage in members for item in stage.items()], arena, bool(stages[0].holdout))
        self.inputs = [one for group in inputs.values() for one in group]

        feed_of = _feeds(members)
        self.feed_count = max(feed_of.values()) + 1
        feeds: list[dict[int, list[Input]]] = [defaultdict(list) for _ in stages]
        weights: list[dict[int, float]] = [{} for _ in stages]
        for stage, stage_feeds, stage_weights in zip(members, feeds, weights, strict=True):
            for number, (source, weight) in stage.items():
                stage_feeds[feed_of[number]] += inputs[number, source]
                if weight is not None:
                    stage_weights[feed_of[number]] = weight

        # A feed must have the same plan in every stage to go on from where it was, so its largest share decides.
        shares = [0.0] * self.feed_count
        for stage_feeds, stage_weights in zip(feeds, weights, strict=True):
            amounts = stage_weights or {feed: total_work(files) for feed, files in stage_feeds.items()}
            for feed, amount in amounts.items():
                shares[feed] = max(shares[feed], amount / math.fsum(amounts.values()))

        tiny = [_tiny_feeds(*stage, world_size) for stage in zip(feeds, weights, strict=True)]
        read_whole = {feed for stage in tiny for feed in stage}
        read_whole -= {feed for stage, of_stage in zip(feeds, tiny, strict=True) for feed in stage.keys() - of_stage}

        def plan(feed: int, files: list[Input]) -> FeedPlan:
            share, count = (0, 1) if feed in read_whole else (rank, world_size)
            work = min(int(2 * shares[feed] * WHOLE), WHOLE)
            if stages_can_end:
                work = min(work, total_work(files) // (_STAGED_TASKS * count))
            tracks, work = math.ceil(TRACKS * shares[feed]), max(work, _SMALLEST_TASK)
            return FeedPlan(files, stages[0].seed, share, count, tracks=tracks, task_work=work, share_seed=share_seed)

        stages_can_end = len(stages) > 1
        self.stages = [
            StageSources(
                {number: member.source for number, member in stage.items()},
                {feed: plan(feed, files) for feed, files in stage_feeds.items()},
                stage_weights or None,
            )
            for stage, stage_feeds, stage_weights in zip(members, feeds, weights, strict=True)
        ]

    def sharing_warnings(self, world_size: int) -> list[str]:
        files = [one.file for one in self.inputs if not one.file.is_pipe]
        chunks = sum(math.ceil(file.content_size / (file.format.segment_bytes * _LONGER_CHUNKS)) for file in files)
        if not 0 < chunks < world_size:
            return []
        return [
            f"the data has fewer chunks ({chunks}) than there are ranks ({world_size}), so several ranks decode the "
            "same chunk and each keeps a part of it; with more data or fewer ranks, no work is done twice"
        ]


def _tiny_feeds(feeds: dict[int, list[Input]], weights: dict[int, float], world_size: int) -> set[int]:
    """The weighted feeds of at most a chunk that go round so often in an epoch that each rank would meet every share.

    Every rank reads all of such a feed, since a few games cannot be dealt out evenly.
    """
    lengths = {feed: total_work(feeds[feed]) / weight for feed, weight in weights.items()}
    return {
        feed
        for feed, length in lengths.items()
        if total_work(feeds[feed]) <= WHOLE and length * world_size <= max(lengths.values())
    }


def _numbered(stage: StreamOptions, numbers: dict[tuple[str, int], int]) -> dict[int, _Member]:
    """The sources that a stage reads, by number. The n-th source with a path is the same source in every stage."""
    (sources, weights), seen, members = sources_of(stage), Counter[str](), {}
    for at, source in enumerate(sources):
        path = os.fspath(source.path)
        number = numbers.setdefault((path, seen[path]), len(numbers))
        seen[path] += 1
        if weights is None or weights[at]:
            members[number] = _Member(source, weights[at] if weights else None)
    return members


def _open(members: list[tuple[int, _Member]], arena: Arena, whole_games: bool) -> dict[tuple[int, Source], list[Input]]:
    # A file knows its source object, so each number gets a copy of its own.
    copies = {(number, member.source): dataclasses.replace(member.source) for number, member in members}
    files: defaultdict[int, list[DataFile]] = defaultdict(list)
    for file in open_files(copies.values(), arena):
        file.format = file.format.with_short_segments(whole_games=whole_games)
        files[id(file.source)].append(file)
    return {
        (number, source): [Input(file, number, at) for at, file in enumerate(files[id(copy)])]
        for (number, source), copy in copies.items()
    }


def _feeds(members: list[dict[int, _Member]]) -> dict[int, int]:
    """The feed of each source."""
    feed_of, feeds = {}, dict[object, int]()
    for number in sorted({number for stage in members for number in stage}):
        is_weighted = any(number in stage and stage[number].weight for stage in members)
        kind = number if is_weighted else tuple(number in stage for stage in members)
        feed_of[number] = feeds.setdefault(kind, len(feeds))
    return feed_of
