"""nnue-pytorch's datasets. Their arguments are that project's, in its order."""

import copy
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeGuard

from datapipe.integrations.drop_in.providers import Provider, SparseBatchProvider
from datapipe.integrations.drop_in.reader import VERSION, BatchReader, checked_provider_state, first_state
from datapipe.integrations.drop_in.seeds import Orders
from datapipe.integrations.drop_in.tensors import Tensors, feature_name
from datapipe.integrations.nnue_config import DataloaderDDPConfig, DataloaderSkipConfig
from datapipe.integrations.pytorch import Device, Prefetcher, distributed_ranks, torch, worker_id
from datapipe.integrations.state_dicts import check_state
from datapipe.integrations.worker_files import WorkerFiles
from datapipe.io.paths import PathLike

_PREFETCHED = 10
_WORKERS_READ = "workers"  # The file by which workers tell their parent that they have read.
_NO_WORKERS = "a DataLoader's workers each have a place of their own, so {}; give the DataLoader num_workers=0"


class SparseBatchDataset(torch.utils.data.IterableDataset[Tensors]):
    """Each iterator has an order of its own: the trainer validates on a second one when it has no other files."""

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
        *,
        seed: int | None = None,
    ) -> None:
        self.feature_set, self.filenames, self.batch_size = feature_set, filenames, batch_size
        self.cyclic, self.num_workers, self.seed = cyclic, num_workers, seed
        self.config, self.ddp_config = config or DataloaderSkipConfig(), ddp_config
        self.use_pinned_memory = use_pinned_memory
        self.device: Device = "cpu"
        self._orders = Orders()
        self._readers: list[BatchReader] = []  # Of the latest iterator, and of earlier ones that may still be in use.
        self._loaded: list[dict[str, Any]] = []  # The states from which the next iterators go on.
        self._loaded_by: int | None = None  # A worker's id.
        self._files = WorkerFiles()

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker is not in the process group, and cannot take over a stream's threads."""
        ranks = None if self.ddp_config else distributed_ranks()
        return vars(self) | {"_readers": []} | ({"ddp_config": DataloaderDDPConfig(*ranks)} if ranks else {})

    def __iter__(self) -> SparseBatchProvider:
        if not self._loaded:
            return self._provider(first_state(self._new_order()))
        provider = self._resumed(self._loaded[0], self._loaded_by)
        del self._loaded[0]
        return provider

    def state_dict(self) -> dict[str, Any]:
        """JSON data: the places of this rank's latest iterator and of any earlier ones that are still in use."""
        self._check_no_worker_has_read()
        states = [reader.state() for reader in self._readers if reader.batches or reader is self._readers[-1]]
        unfinished = [state for state in states if not state["ended"]] + self._loaded
        return {"version": VERSION, **self._orders_state(), "iterators": copy.deepcopy(unfinished)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next iterators go on from the saved ones, oldest first. Each checks then that its state fits."""
        check_state(state, "SparseBatchDataset", VERSION, ("next_order", "iterators"))
        loaded = [checked_provider_state(one) for one in copy.deepcopy(state["iterators"])]
        self._orders.load(state)
        self._readers, self._loaded, self._loaded_by = [], loaded, worker_id()

    def _orders_state(self) -> dict[str, int]:
        """The seed is the one in force, so that a state made with a given seed resumes without it too."""
        reader = self._readers[-1] if self._readers else self._new_reader()
        return {"seed": reader.seed, "next_order": self._orders.next}

    def _check_no_worker_has_read(self) -> None:
        if worker_id() is None and self._files.read(_WORKERS_READ, in_worker=False):
            raise RuntimeError(_NO_WORKERS.format("this process has no state to give"))

    def _new_order(self) -> int:
        """Each pass of a DataLoader has new workers, which count their passes in files so that none is replayed.

        Those counts are apart from this process's own orders. Only the first worker's first pass prints the seed.
        """
        worker = torch.utils.data.get_worker_info()
        if worker is None:
            return self._orders.next
        name = f"{worker.id}-of-{worker.num_workers}"
        counted = self._files.read(name, in_worker=True)
        if counted or worker.id:
            self._orders.default_seed.was_printed = True
        order = max(self._orders.next, counted or self._orders.next + (worker.num_workers << 32))
        self._files.write(name, order + 1, in_worker=True)
        self._files.write(_WORKERS_READ, True, in_worker=True)
        return int(order)

    def _resumed(self, state: Mapping[str, Any], loaded_by: int | None) -> SparseBatchProvider:
        if loaded_by != worker_id():
            raise ValueError(_NO_WORKERS.format("they cannot go on from a state that their parent has loaded"))
        return self._provider(state)

    def _new_reader(self) -> BatchReader:
        return BatchReader(
            feature_name(self.feature_set),
            self.filenames,
            self.batch_size,
            self.cyclic,
            self.num_workers,
            self.config,
            self.ddp_config,
            self.seed,
            self._orders.default_seed,
        )

    def _provider(self, state: Mapping[str, Any]) -> SparseBatchProvider:
        reader = self._new_reader()
        reader.open(state)
        provider = SparseBatchProvider(
            self.feature_set,
            self.filenames,
            self.batch_size,
            use_pinned_memory=self.use_pinned_memory,
            device=self.device,
            _opened=reader,
        )
        self._orders.reserve(state["order"])
        self._readers = [*(one for one in self._readers if one.batches), reader]
        weakref.finalize(provider, reader.drop_stream).atexit = False
        return provider


class FixedNumBatchesDataset(torch.utils.data.Dataset[Any]):
    """Cuts one iterator, opened at the first use, into epochs of `num_batches`. Any index gives the next batch.

    A stream works ahead by itself, so only a CUDA device needs a queue.
    """

    _unpaired: ClassVar["weakref.ref[FixedNumBatchesDataset] | None"] = None

    def __init__(
        self,
        dataset: Iterable[Any],
        num_batches: int,
        pin_memory: bool = False,
        queue_size_limit: int | None = None,
        device: Device | None = None,
    ) -> None:
        self.dataset, self.num_batches, self.pin_memory = dataset, num_batches, pin_memory
        self.device = None if device is None else torch.device(device)
        self._depth = max(queue_size_limit or _PREFETCHED, 1)
        self.iter: Iterator[Any] | None = None
        self._queue: Prefetcher | None = None
        self._state: dict[str, Any] | None = None  # The iterator's: as loaded, or after the queue's last batch.
        self._loaded_by: int | None = None  # A worker's id.
        self._pair_up()

    def __len__(self) -> int:
        return self.num_batches

    def __iter__(self) -> Iterator[Any]:
        """Without this, a plain loop would ask for ever higher indices and never end."""
        return map(self.__getitem__, range(self.num_batches))

    def __getitem__(self, index: int) -> Any:
        if self.iter is None:
            self.iter = self._open()
        if self._queue is None:
            return next(self.iter)
        batch, self._state = next(self._queue)
        return batch

    def state_dict(self) -> dict[str, Any]:
        """JSON data: this rank's place after the last batch that was handed over. Batches in the queue do not count."""
        self._check_resumable()
        state = {"version": VERSION, "iterator": self._iterator_state()}
        if isinstance(self.dataset, SparseBatchDataset):
            self.dataset._check_no_worker_has_read()
            state |= self.dataset._orders_state()
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next batch is the one after the state's. It is also when the stream checks that the state fits."""
        self._check_resumable()
        check_state(state, "FixedNumBatchesDataset", VERSION, ("iterator",))
        loaded = copy.deepcopy(state["iterator"])
        if loaded is None and (now := self._iterator_state()):  # The state is from before the first batch.
            loaded = first_state(now["order"])
        if loaded is not None:
            loaded = checked_provider_state(loaded)
        if isinstance(self.dataset, SparseBatchDataset):
            self.dataset._orders.load(state)
            if loaded:
                self.dataset._orders.reserve(loaded["order"])
        if self._queue:
            self._queue.close()
        self.iter = self._queue = None
        self._state, self._loaded_by = loaded, worker_id()

    def _resume_at_once(self, state: Mapping[str, Any]) -> None:
        """Load a state and check that it fits. If it does not, the dataset keeps its seed and has no place."""
        dataset = self.dataset
        before = copy.copy(dataset._orders) if isinstance(dataset, SparseBatchDataset) else None
        try:
            self.load_state_dict(state)
            if self._state:
                self.iter = self._open()
        except ValueError:
            self._state = None
            if before and isinstance(dataset, SparseBatchDataset):
                dataset._orders = before
            raise

    def _start_afresh(self, step: int) -> None:
        """A given seed would replay the job that made the checkpoint, so that checkpoint's step changes the order."""
        if isinstance(self.dataset, SparseBatchDataset):
            self.dataset._orders.jump("from step", step)

    def _pair_up(self) -> None:
        """The trainer makes two of these before it reads either, and the second is for validation.

        If that has a dataset of its own, the two get one fresh seed, which is all that it takes to repeat the run, and
        different orders, since both may name the same files.
        """
        reference, FixedNumBatchesDataset._unpaired = FixedNumBatchesDataset._unpaired, None
        first = reference() if reference else None
        training, validation = first.dataset if first is not None else None, self.dataset
        if not (_is_unused(training) and _is_unused(validation) and _have_one_seed(training, validation)):
            FixedNumBatchesDataset._unpaired = weakref.ref(self)
        elif validation is not training:
            validation._orders.default_seed = training._orders.default_seed
            validation._orders.jump("validation after", training._orders.next)

    def _iterator_state(self) -> dict[str, Any] | None:
        """None before the first use of a dataset."""
        if self.iter is not None and self._queue is None:
            return _state_of(self.iter)
        return copy.deepcopy(self._state) or _state_of(self.dataset)

    def _check_resumable(self) -> None:
        if not isinstance(self.dataset, SparseBatchDataset | Provider):
            raise TypeError(f"a state needs a SparseBatchDataset or a provider, not {type(self.dataset).__name__}")

    def _open(self) -> Iterator[Any]:
        iterator = self._new_iterator()
        if self.device is not None and self.device.type == "cuda":
            self._state = _state_of(iterator)
            self._queue = Prefetcher(_with_states(iterator), self.device, self._depth)
        return iterator

    def _new_iterator(self) -> Iterator[Any]:
        if isinstance(self.dataset, SparseBatchDataset):
            self.dataset.use_pinned_memory = self.pin_memory
            if self._state:
                return self.dataset._resumed(self._state, self._loaded_by)
        elif isinstance(self.dataset, Provider) and self._state:
            self.dataset.load_state_dict(self._state)
        return iter(self.dataset)


def _is_unused(dataset: object) -> TypeGuard[SparseBatchDataset]:
    return isinstance(dataset, SparseBatchDataset) and not dataset._orders.were_used


def _have_one_seed(one: SparseBatchDataset, other: SparseBatchDataset) -> bool:
    return (one.seed, one.ddp_config) == (other.seed, other.ddp_config)


def _state_of(iterator: Iterable[Any]) -> dict[str, Any] | None:
    return iterator.state_dict() if isinstance(iterator, Provider) else None


def _with_states(iterator: Iterator[Any]) -> Iterator[tuple[Any, dict[str, Any] | None]]:
    return ((batch, _state_of(iterator)) for batch in iterator)
