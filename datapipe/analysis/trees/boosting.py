"""Gradient boosting on a parameter server (after Tencent Angel).

Level by level, workers push histograms to servers that each own a range of features. Then either each server finds its
best splits, or the nodes are dealt to the workers, which pull their histograms. Both give the same tree.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

from datapipe.analysis.tiles import TILE, Threaded, Tiles
from datapipe.analysis.trees.bins import Bins, count_values, list_slots, make_bins, sketch, slot_lists
from datapipe.analysis.trees.forest import NO_SPLIT, add_leaves, add_trees
from datapipe.analysis.trees.histograms import (
    Choice,
    Range,
    TreeSettings,
    best_of,
    choose,
    fill_histograms,
    histograms,
    leaf_values,
)
from datapipe.cluster.interface import Engine, results
from datapipe.cluster.roles import Role
from datapipe.jit.compile import Float64Array, Int64Array, compile_kernels


class TreeWorker(Threaded):
    def train_on(self, tiles: Tiles, targets: Float64Array) -> None:
        compile_kernels(count_values, list_slots, fill_histograms, add_leaves)
        self._tiles, self._count = np.require(tiles, requirements=["C", "W"]), len(targets)
        self._errors = np.zeros(len(tiles) * TILE)
        self._errors[: len(targets)] = -targets

    def _rows_in(self, rows: slice) -> int:
        return min(rows.stop, self._count) - rows.start

    def sketch(self) -> Int64Array:
        return np.sum(self._spread(self._tiles, lambda part, rows: sketch(self._tiles[part], self._rows_in(rows))), 0)

    def use_bins(self, bins: Bins, cuts: list[int]) -> None:
        """`cuts` are the ends of the servers' ranges of slots."""
        self._cuts = cuts
        lists = self._spread(self._tiles, lambda p, r: (p.start, slot_lists(self._tiles[p], self._rows_in(r), bins)))
        self._lists = dict(lists)

    def push(self, splits: Int64Array, nodes: Int64Array) -> list[Int64Array]:
        """For each server, its range of the histograms of some nodes below `splits`."""

        def task(part: slice, rows: slice) -> Int64Array:
            lists = self._lists[part.start]
            return histograms(self._tiles[part], splits, nodes, lists, self._errors[rows], self._cuts[-1])

        sums, *others = self._spread(self._tiles, task)
        for other in others:
            sums += other
        return [np.concatenate([sums[:, a:b], sums[:, -1:]], axis=1) for a, b in itertools.pairwise(self._cuts)]

    def choose(self, settings: TreeSettings, *ranges: Range) -> Choice:
        return best_of([choose(held, settings) for held in ranges])

    def add_tree(self, splits: Int64Array, leaves: Float64Array) -> None:
        tiles, errors = self._tiles, self._errors
        self._spread(tiles, lambda part, rows: add_trees(tiles[part], splits[None], leaves[None], errors[rows]))


class TreeServer:
    def __init__(self, first: int, tops: NDArray[np.bool_]) -> None:
        self._held = Range(first, tops, np.empty((0, len(tops) + 1, 2), np.int64))

    def _take(self, nodes: Int64Array | None, pushed: tuple[Int64Array, ...]) -> Range:
        """Workers sum only the smaller child of each node. Its sibling has what it leaves of the parent."""
        sums = summed = sum(pushed[1:], pushed[0])
        if nodes is not None:
            sums = np.empty((2 * len(nodes), *summed.shape[1:]), np.int64)
            sums[nodes], sums[nodes ^ 1] = summed, self._held.sums - summed
        self._held = self._held._replace(sums=sums)
        return self._held

    def choose(self, settings: TreeSettings, nodes: Int64Array | None, *pushed: Int64Array) -> Choice:
        return choose(self._take(nodes, pushed), settings)

    def deal(self, hands: int, nodes: Int64Array | None, *pushed: Int64Array) -> list[Range]:
        held = self._take(nodes, pushed)
        return [held._replace(sums=held.sums[hand::hands]) for hand in range(hands)]


class Booster:
    """The coordinator. Its workers have been told what to `train_on`."""

    def __init__(self, engine: Engine, workers: list[Role], settings: TreeSettings, finder: str = "servers") -> None:
        self._engine, self._workers, self._settings, self._finder = engine, workers, settings, finder
        self._servers = [Role("tree server", 0, number) for number in range(-(-len(workers) // 2))]

    def _tell_workers(self, method: str, *arguments: object) -> list[Int64Array]:
        return results(self._engine.call(worker, method, *arguments) for worker in self._workers)

    def bins(self, categorical: int) -> Bins:
        return make_bins(np.sum(self._tell_workers("sketch"), axis=0), categorical, self._settings.bins)

    def fit(self, bins: Bins) -> tuple[Int64Array, Float64Array]:
        """Every tree's splits and leaves."""
        ends = np.concatenate([[0], np.flatnonzero(bins.tops) + 1])  # A feature is never cut in two.
        cuts = ends[np.searchsorted(ends, np.linspace(0, len(bins.tops), len(self._servers) + 1))].tolist()
        self._tell_workers("use_bins", bins, cuts)
        for server, worker, (first, last) in zip(self._servers, self._workers, itertools.pairwise(cuts), strict=False):
            self._engine.start(server, TreeServer, first, bins.tops[first:last], beside=worker)
        by_slot = np.concatenate([bins.splits, [NO_SPLIT]])
        splits, leaves = zip(*(self._grow(by_slot) for _ in range(self._settings.rounds)), strict=True)
        return np.array(splits), np.array(leaves)

    def _grow(self, by_slot: Int64Array) -> tuple[Int64Array, Float64Array]:
        splits, nodes = np.empty((0, 3), np.int64), np.zeros(1, np.int64)
        for _ in range(self._settings.depth):
            choice = self._level(splits, nodes)
            splits = np.concatenate([splits, by_slot[choice.slots]])
            nodes = 2 * np.arange(len(choice.slots)) + choice.children[:, :, 1].argmin(axis=1)
        leaves = leaf_values(choice.children.reshape(-1, 2), self._settings)
        self._tell_workers("add_tree", splits, leaves)
        return splits, leaves

    def _level(self, splits: Int64Array, nodes: Int64Array) -> Choice:
        """Choose the splits of the level below `splits`. Waiting for them is the barrier that ends the level."""
        engine, servers = self._engine, self._servers
        pushes = [engine.call_each(worker, "push", len(servers), splits, nodes) for worker in self._workers]
        inboxes = [(nodes if len(splits) else None, *pushed) for pushed in zip(*pushes, strict=True)]
        if self._finder == "servers":
            calls = (
                engine.call(s, "choose", self._settings, *inbox) for s, inbox in zip(servers, inboxes, strict=True)
            )
            return best_of(results(calls))
        hands = min(len(self._workers), len(splits) + 1)
        dealt = [engine.call_each(s, "deal", hands, hands, *inbox) for s, inbox in zip(servers, inboxes, strict=True)]
        pulls = zip(self._workers, zip(*dealt, strict=True), strict=False)
        choices = results(engine.call(worker, "choose", self._settings, *ranges) for worker, ranges in pulls)
        order = np.argsort(np.argsort(np.arange(len(splits) + 1) % hands, kind="stable"))
        return Choice(*(np.concatenate(parts)[order] for parts in zip(*choices, strict=True)))
