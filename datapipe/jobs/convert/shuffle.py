"""A uniform shuffle of any number of rows.

What fits in memory is permuted there. Otherwise each row goes to a pile at random, and the piles are shuffled in the
same way and laid end to end, which makes every order equally likely (the method of Rao and Sandelius).
"""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from datapipe.board.record import ROW_BYTES, Rows, empty_rows
from datapipe.jobs.convert.piles import PILES, Workspace, deal, in_blocks, open_piles


def shuffled(blocks: Iterable[Rows], seed: int, workspace: Workspace) -> Iterator[Rows]:
    return _shuffled(iter(blocks), np.random.default_rng(seed % 2**64), workspace)


def _shuffled(blocks: Iterator[Rows], chance: np.random.Generator, workspace: Workspace) -> Iterator[Rows]:
    held, count = empty_rows(max(workspace.memory // (ROW_BYTES + 8), 1)), 0  # Each row has an index too.
    for rows in blocks:
        if count + len(rows) > len(held):
            break
        held[count : count + len(rows)] = rows
        count += len(rows)
    else:
        for order in in_blocks(chance.permutation(count)):
            yield held.take(order, 0)
        return

    everything = itertools.chain(in_blocks(held[:count]), [rows], blocks)
    del held
    with open_piles(workspace) as piles:
        for rows in everything:
            deal(rows, chance.integers(PILES, size=len(rows), dtype=np.uint8), piles)
        for pile in piles:
            yield from _shuffled(pile.drain(), chance, workspace)
