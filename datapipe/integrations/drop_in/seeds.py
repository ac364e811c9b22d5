"""Where a rank's seed comes from. No PyTorch seed has a part in it, since the trainer's is the same at every start."""

import os
import secrets
import sys
from dataclasses import dataclass, field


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


def say(line: str) -> None:
    """In one write, so that the lines of several ranks do not run into each other."""
    sys.stderr.write(f"datapipe: {line}\n")
