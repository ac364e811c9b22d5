"""nnue-pytorch's providers, which are iterators of batches. Their arguments are that project's, in its order."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from datapipe.board.record import NO_SCORE
from datapipe.errors import DataError
from datapipe.integrations.drop_in.reader import BatchReader, first_state
from datapipe.integrations.drop_in.seeds import DefaultSeed
from datapipe.integrations.drop_in.tensors import Tensors, feature_name, tensors_of
from datapipe.integrations.nnue_config import DataloaderDDPConfig, DataloaderSkipConfig
from datapipe.integrations.pytorch import Device
from datapipe.io.paths import PathLike


class Provider:
    """What both providers share."""

    _reader: BatchReader

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """JSON data: this rank's place after the last batch that was handed over."""
        return self._reader.state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a state. One from other files, options or ranks, or against a given seed, is a `ValueError`."""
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
        self._reader = BatchReader(
            None, [filename], batch_size, cyclic, num_workers, config, ddp_config, seed, DefaultSeed()
        )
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
        _opened: BatchReader | None = None,
    ) -> None:
        self.filenames, self.use_pinned_memory, self.device = filenames, use_pinned_memory, device
        features = feature_name(feature_set)
        self._reader = _opened or BatchReader(
            features, filenames, batch_size, cyclic, num_workers, config, ddp_config, seed, DefaultSeed()
        )
        if not _opened:
            self._reader.open(first_state(0))

    def __next__(self) -> Tensors:
        batch = self._reader.next()
        if (lacking := np.isnan(batch.result)).any():
            assert self._reader.batches
            files = ", ".join(self._reader.batches.report()["sources"])
            raise DataError(f"{files}: {batch.positions[lacking].fens()[0]} has no result, which nnue-pytorch needs")
        batch.score[np.isnan(batch.score)] = NO_SCORE  # Met only with every rule off, where it is passed on as stored.
        return tensors_of(batch, self.device, self.use_pinned_memory)
