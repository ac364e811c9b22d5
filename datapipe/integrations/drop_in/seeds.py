"""Where a rank's seed comes from. No PyTorch seed has a part in it, since the trainer's is the same at every start."""

import os
import secrets
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from datapipe import checks
from datapipe.sampling.draws import draw


def environment_seed(rank: int, world_size: int) -> int | None:
    """This rank's seed in `DATAPIPE_SEED`, which has one for all ranks or one for each."""
    text = os.environ.get("DATAPIPE_SEED", "")
    try:
        seeds = [int(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise ValueError(
            f"DATAPIPE_SEED must be a whole number, or one for each rank as in 7,8, not {text!r}"
        ) from None
    if len(seeds) not in (0, 1, world_size):
        raise ValueError(
            f"DATAPIPE_SEED has {len(seeds)} seeds for a world size of {world_size}; give one, or one each"
        )
    return seeds[rank % len(seeds)] if seeds else None


@dataclass
class DefaultSeed:
    """The seed for when the user gives none: a fresh one, or that of a loaded state."""

    value: int = field(default_factory=lambda: secrets.randbits(32))
    was_printed: bool = False

    def print_once(self, rank: int, world_size: int) -> None:
        if self.was_printed:
            return
        self.was_printed = True
        if world_size == 1:
            line = f"drew a fresh seed; to repeat this run, set DATAPIPE_SEED={self.value}"
        else:
            line = (
                f"rank {rank} drew the seed {self.value}; to repeat this run, "
                "set DATAPIPE_SEED to all ranks' seeds, in order and with commas between"
            )
        say(line)


@dataclass
class Orders:
    """What decides the batches of a dataset's coming iterators. Each takes an order, a number that changes its seed."""

    default_seed: DefaultSeed = field(default_factory=DefaultSeed)
    next: int = 0
    were_used: bool = False  # Whether an iterator has begun, or a state was loaded.

    def reserve(self, order: int) -> None:
        """No new iterator will have this order."""
        self.next, self.were_used = max(self.next, order + 1), True

    def jump(self, *reason: int | str) -> None:
        """Go on from a far order, so that even with the same seed the batches are others."""
        self.next = draw(self.next, *reason) >> 1

    def load(self, state: Mapping[str, Any]) -> None:
        """A state of version 1 has no seed here, and may have no order."""
        self.were_used = True
        if "next_order" in state:
            self.next = checks.whole_number("the state's next_order", state["next_order"], 0)
        if "seed" in state:
            seed = checks.whole_number("the state's seed", state["seed"], -(1 << 63))
            self.default_seed = DefaultSeed(seed, was_printed=True)


def say(line: str) -> None:
    """In one write, so that the lines of several ranks do not run into each other."""
    sys.stderr.write(f"datapipe: {line}\n")
