"""nnue-pytorch's providers, which are iterators of batches. Their arguments are that project's, in its order."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from datapipe import checks
from datapipe.board.record import NO_SCORE
from datapipe.errors import DataError
from datapipe.integrations.drop_in.tensors import Tensors, feature_name, tensors_of
from datapipe.integrations.nnue_config import DataloaderDDPConfig, DataloaderSkipConfig, sampling_of
from datapipe.integrations.pytorch import Device, distributed_ranks, torch
from datapipe.integrations.state_dicts import check_state
from datapipe.io.paths import PathLike
from datapipe.sampling.draws import draw
from datapipe.stream.batch import Batch
from datapipe.stream.iterator import Batches
from datapipe.stream.recipe import Stream

VERSION = 1
"""Of the layout of the providers' and datasets' state dicts."""


def _seed(given: int | None) -> int:
    """It must be the same on every rank, or their parts would overlap. So PyTorch's seeds have no part in it."""
    if given is not None:
        return given
    text = os.environ.get("DATAPIPE_SEED") or "0"
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"DATAPIPE_SEED must be a whole number, not {text!r}") from None


def first_state(order: int) -> dict[str, Any]:
    """The state before the first batch. Each iterator of a dataset has another `order`, which changes its seed."""
    return {"version": VERSION, "order": order, "stream": None, "ended": False}


def check_provider_state(state: Any) -> None:
    check_state(state, "provider", VERSION, first_state(0))
    checks.whole_number("the state's order", state["order"], 0, (1 << 63) - 1)


class Reader:
    """A provider's open stream. It is apart from the provider so that a dataset can tell where a dropped one was."""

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
    ) -> None:
        rank, world_size = (ddp_config.rank, ddp_config.world_size) if ddp_config else distributed_ranks() or (0, 1)
        if worker := torch.utils.data.get_worker_info():  # Workers split their rank's part.
            rank, world_size = rank * worker.num_workers + worker.id, world_size * worker.num_workers
        skip, match = sampling_of(config or DataloaderSkipConfig())
        self._stream = Stream(
            filenames, batch_size=batch_size, features=features, skip=skip, match=match, seed=_seed(seed)
        )
        epochs = None if cyclic else 1
        self._opening: dict[str, Any] = {"threads": max(threads, 1), "epochs": epochs}
        self._opening |= {"rank": rank, "world_size": world_size}
        self._state = first_state(0)  # While the stream is open, its entry here is out of date.
        self.batches: Batches | None = None

    def open(self, state: Mapping[str, Any]) -> None:
        """If the state does not fit, the reader stays where it was."""
        check_provider_state(state)
        order, stream = state["order"], self._stream
        if order:
            stream = dataclasses.replace(stream, seed=draw(stream.seed, order))
        earlier, self.batches = self.batches, stream.open(**self._opening, state=state["stream"])
        self._state = first_state(order) | {"ended": bool(state["ended"])}
        if earlier:
            earlier.close()

    def next(self) -> Batch:
        assert self.batches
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


class Provider:
    """What both providers share."""

    _reader: Reader

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """JSON data: this rank's place after the last batch that was handed over."""
        return self._reader.state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a state. One from other files, options, seed or ranks is a `ValueError`."""
        self._reader.open(state)


class FenBatchProvider(Provider):
    """An iterator of lists of FENs."""

    def __init__(
        self,
        filename: PathLike,
        cyclic: bool,
        num_workers: int,
        batch_size: int | None = None,
        config: DataloaderSkipConfig | None = None,
        ddp_config: DataloaderDDPConfig | None = None,
        *,
        seed: int | None = None,
    ) -> None:
        if batch_size is None:
            raise ValueError("FenBatchProvider needs a batch_size")
        self._reader = Reader(None, [filename], batch_size, cyclic, num_workers, config, ddp_config, seed)
        self._reader.open(first_state(0))

    def __next__(self) -> list[str]:
        return self._reader.next().positions.fens()


class SparseBatchProvider(Provider):
    """An iterator of tuples of tensors. `num_workers` counts threads, and dropping the iterator stops them."""

    def __init__(
        self,
        feature_set: str,
        filenames: Sequence[PathLike],
        batch_size: int,
        cyclic: bool = True,
        num_workers: int = 1,
        config: DataloaderSkipConfig | None = None,
        ddp_config: DataloaderDDPConfig | None = None,
        use_pinned_memory: bool = False,
        device: Device = "cpu",
        *,
        seed: int | None = None,
        _state: Mapping[str, Any] | None = None,
    ) -> None:
        self.filenames, self.use_pinned_memory, self.device = filenames, use_pinned_memory, device
        features = feature_name(feature_set)
        self._reader = Reader(features, filenames, batch_size, cyclic, num_workers, config, ddp_config, seed)
        self._reader.open(_state or first_state(0))

    def __next__(self) -> Tensors:
        batch = self._reader.next()
        if (lacking := np.isnan(batch.result)).any():
            assert self._reader.batches
            files = ", ".join(self._reader.batches.report()["sources"])
            raise DataError(f"{files}: {batch.positions[lacking].fens()[0]} has no result, which nnue-pytorch needs")
        batch.score[np.isnan(batch.score)] = NO_SCORE  # Met only with every rule off, where it is passed on as stored.
        return tensors_of(batch, self.device, self.use_pinned_memory)
