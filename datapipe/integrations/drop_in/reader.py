"""A provider's open stream, and its state."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from datapipe import checks
from datapipe.integrations.drop_in.recipes import trainers_stream
from datapipe.integrations.drop_in.seeds import DefaultSeed, environment_seed
from datapipe.integrations.nnue_config import DataloaderDDPConfig, DataloaderSkipConfig
from datapipe.integrations.pytorch import distributed_ranks, torch
from datapipe.integrations.state_dicts import check_state
from datapipe.io.paths import PathLike
from datapipe.sampling.draws import draw
from datapipe.stream.batch import Batch
from datapipe.stream.iterator import Batches

VERSION = 2
"""Of the providers' and datasets' state dicts. In version 1, all ranks had one seed, which also divided the data."""

_SHARE_SEED = 0  # Ranks do not talk, so only a constant can make them divide the data alike.


def first_state(order: int) -> dict[str, Any]:
    """The state before the first batch. Each iterator of a dataset has another `order`, which changes its seed."""
    return {"version": VERSION, "began_in_version": VERSION, "order": order, "stream": None, "ended": False}


def checked_provider_state(state: Any) -> dict[str, Any]:
    """The state in the present version. An iterator that began in version 1 keeps that version's shares."""
    check_state(state, "provider", VERSION, ("order", "stream", "ended"))
    order = checks.whole_number("the state's order", state["order"], 0, (1 << 63) - 1)
    found = first_state(order) | {"stream": state["stream"], "ended": bool(state["ended"])}
    if state["stream"] is not None:
        began = state.get("began_in_version", state["version"])
        found["began_in_version"] = checks.whole_number("the state's began_in_version", began, 1, VERSION)
    return found


def _seed_in(stream_state: Any) -> int:
    try:
        return checks.whole_number("its seed", stream_state["recipe"]["seed"], -(1 << 63))
    except (LookupError, TypeError) as error:
        raise ValueError(f"the state is damaged: {error!r}") from None


class BatchReader:
    """It is apart from the provider so that a dataset can tell where a dropped one was."""

    def __init__(
        self,
        features: str | None,
        filenames: Sequence[PathLike],
        batch_size: int,
        cyclic: bool,
        threads: int,
        config: DataloaderSkipConfig | None,
        ddp_config: DataloaderDDPConfig | None,
        seed: int | None,
        default_seed: DefaultSeed,
    ) -> None:
        self._ranks = (ddp_config.rank, ddp_config.world_size) if ddp_config else distributed_ranks() or (0, 1)
        self._stream, recipes_seed = trainers_stream(filenames, features, batch_size, config or DataloaderSkipConfig())
        if seed is None:
            seed = environment_seed(*self._ranks)
        self._given_seed, self._default_seed = recipes_seed if seed is None else seed, default_seed

        rank, world_size = self._ranks
        if worker := torch.utils.data.get_worker_info():  # Workers split their rank's part.
            rank, world_size = rank * worker.num_workers + worker.id, world_size * worker.num_workers
        self._opening: dict[str, Any] = {"threads": max(threads, 1), "epochs": None if cyclic else 1}
        self._opening |= {"rank": rank, "world_size": world_size}
        self._state = first_state(0)  # While the stream is open, its entry here is out of date.
        self.batches: Batches | None = None

    @property
    def seed(self) -> int:
        """That of an iterator which starts with order 0."""
        if self._given_seed is None:
            return self._default_seed.value
        return checks.whole_number("seed", self._given_seed, -(1 << 63))

    def open(self, state: Mapping[str, Any]) -> None:
        """If the state does not fit, the reader stays where it was."""
        state = checked_provider_state(state)
        if state["stream"] is not None and self._given_seed is None:
            seed = _seed_in(state["stream"])
        else:
            seed = draw(self.seed, state["order"]) if state["order"] else self.seed
        stream = dataclasses.replace(self._stream, seed=seed)
        share_seed = None if state["began_in_version"] == 1 else _SHARE_SEED
        batches = Batches(stream, **self._opening, state=state["stream"], share_seed=share_seed)
        earlier, self.batches, self._state = self.batches, batches, state
        if earlier:
            earlier.close()

    def next(self) -> Batch:
        """A fresh seed is printed here and not sooner, because a state may be loaded in its place."""
        assert self.batches
        if self._given_seed is None and self._state["stream"] is None:
            self._default_seed.print_once(*self._ranks)
        try:
            return next(self.batches)
        except StopIteration:
            self._state["ended"] = True
            raise

    def state(self) -> dict[str, Any]:
        return self._state | ({"stream": self.batches.state()} if self.batches else {})

    def drop_stream(self) -> None:
        """Keep the state alone. The stream's threads stop when it is dropped."""
        self._state, self.batches = self.state(), None
