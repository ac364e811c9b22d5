"""A stream as an `IterableDataset`."""

import contextlib
import copy
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from datapipe import checks
from datapipe.integrations.pytorch import Device, Prefetcher, distributed_ranks, torch, worker_id
from datapipe.integrations.state_dicts import check_state
from datapipe.integrations.torch.bookmark import Bookmark, History, PassPlace
from datapipe.runtime.pool import thread_count
from datapipe.stream.batch import Batch, MoverBatch
from datapipe.stream.iterator import Batches
from datapipe.stream.recipe import Stream

VERSION = 1
"""Of the state dict's layout."""

_PREFETCHED = 3
_HISTORY_STEPS = 64  # A worker's history reaches at least so far back; a DataLoader runs 2 batches a worker ahead.


class TensorBatch(NamedTuple):
    """The arrays of a `dp.Batch`, as tensors."""

    white: torch.Tensor
    black: torch.Tensor
    score: torch.Tensor
    result: torch.Tensor
    weight: torch.Tensor
    white_to_move: torch.Tensor
    piece_count: torch.Tensor


class MoverTensorBatch(NamedTuple):
    """The arrays of a `dp.MoverBatch`, as tensors."""

    us: torch.Tensor
    them: torch.Tensor
    score: torch.Tensor
    result: torch.Tensor
    weight: torch.Tensor
    white_to_move: torch.Tensor
    piece_count: torch.Tensor


def _tensors(batch: Batch | MoverBatch) -> Any:
    kind = MoverTensorBatch if isinstance(batch, MoverBatch) else TensorBatch
    return kind(*(torch.from_numpy(getattr(batch, name)) for name in kind._fields))


class Dataset(torch.utils.data.IterableDataset[Any]):
    """Each pass gives this rank `steps` batches, or endless ones, and goes on where the pass before it stopped.

    A batch is a `TensorBatch`, or a `MoverTensorBatch` if the stream has `perspective="mover"`.

    Under a `DataLoader`, give `batch_size=None`. The stream has threads of its own, so it needs no workers; if there
    are any, the first reads and the batches are the same.
    """

    def __init__(
        self, stream: Stream, *, steps: int | None = None, device: Device | None = None, threads: int | None = None
    ) -> None:
        if not isinstance(stream, Stream):
            raise TypeError(f"expected a dp.Stream, not {type(stream).__name__}")
        self._stream, self._threads = stream, None if threads is None else thread_count(threads)
        self._steps = None if steps is None else checks.whole_number("steps", steps, 1)
        self._device = None if device is None else torch.device(device)
        self._ranks = 0, 1
        self._bookmark = Bookmark(History([PassPlace(0, None)]))
        self._now: Callable[[], PassPlace] | None = None  # While this process reads: after the last batch handed over.

    def __len__(self) -> int:
        if self._steps is None:
            raise TypeError("without steps, a dataset is endless")
        return self._steps

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker is not in the process group, and cannot take over a stream's threads."""
        if self._now:
            self._write(self._history())
        return vars(self) | {"_ranks": distributed_ranks() or self._ranks, "_now": None}

    def __iter__(self) -> Iterator[Any]:
        worker = worker_id()
        if worker is not None and self._device is not None:
            raise ValueError("a dataset with a device prefetches for itself: give its DataLoader num_workers=0")
        return iter(()) if worker else self._pass()

    def state_dict(self, *, taken: int | None = None) -> dict[str, Any]:
        """Plain data: this rank's place after the last batch handed over.

        A DataLoader's workers hand batches to its queue. With them, `taken` says how many your loop has had from the
        loader since it last began to iterate.
        """
        history = self._history()
        place = history.places[-1]
        if history.worker_began is not None and worker_id() is None:
            if taken is None:
                raise RuntimeError(
                    "a DataLoader's workers run ahead of the training loop: say how many batches it has had in this "
                    "pass with state_dict(taken=n), or use num_workers=0"
                )
            found = history.at(history.worker_began + checks.whole_number("taken", taken, 1))
            if found is None:
                made = place.step - history.worker_began
                raise ValueError(f"taken={taken} does not fit: the workers have made {made} batches in this pass")
            place = found
        return {"version": VERSION, **copy.deepcopy(place)._asdict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass gives the rest of the state's pass. It is also when the stream checks that the state fits."""
        check_state(state, "Dataset", VERSION, PassPlace._fields)
        step, skip = (checks.whole_number(f"the state's {name}", state[name], 0) for name in ("step", "skip"))
        self._now = None
        if not worker_id():
            self._write(History([PassPlace(step, copy.deepcopy(state["stream"]), skip)], loaded=True))

    def _history(self) -> History:
        history = self._bookmark.read(in_worker=worker_id() is not None)
        if history.worker_began is not None:  # It has overtaken any pass that is still open here.
            self._now = None
        return History([self._now()]) if self._now else history

    def _write(self, history: History) -> None:
        self._bookmark.write(history, in_worker=worker_id() is not None)

    def _pass(self) -> Iterator[Any]:
        history = self._history()
        start = history.places[-1]
        if not history.loaded or (self._steps and start.step >= self._steps):
            start = start._replace(step=0)
        steps = range(start.step + 1, self._steps + 1) if self._steps else itertools.count(start.step + 1)
        self._now = None
        self._write(History([start], history.loaded, None if worker_id() is None else start.step))
        rank, world_size = distributed_ranks() or self._ranks
        with self._stream.open(threads=self._threads, rank=rank, world_size=world_size, state=start.stream) as batches:
            for _ in range(start.skip):
                next(batches)
            if worker_id() is None:
                yield from self._read_here(batches, iter(steps))
            else:
                yield from self._read_in_worker(batches, iter(steps), start)

    def _read_here(self, batches: Batches, steps: Iterator[int]) -> Iterator[Any]:
        """Without a device, a state is made only when it is asked for."""
        step, state = 0, None

        def now() -> PassPlace:
            return PassPlace(step, state or batches.state())

        with contextlib.ExitStack() as stack:
            items: Iterator[tuple[Any, Any]] = ((_tensors(batch), None) for batch in batches)
            if self._device is not None:
                batches.state()  # The first may compile, which only this thread may do.
                ahead = ((_tensors(batch), batches.state()) for batch in batches)
                items = stack.enter_context(contextlib.closing(Prefetcher(ahead, self._device, _PREFETCHED)))
            try:
                for step, (tensors, state) in zip(steps, items, strict=False):  # noqa: B007
                    self._now = now
                    yield tensors
                    if self._now is not now:
                        raise RuntimeError("a later pass, or load_state_dict, has taken this pass's place")
            finally:
                if not sys.is_finalizing():  # Then files can no longer be opened.
                    history = self._history()
                    if self._now is now:
                        self._now = None
                        self._write(history)

    def _read_in_worker(self, batches: Batches, steps: Iterator[int], start: PassPlace) -> Iterator[Any]:
        """A worker may be ended at any time, so its history is up to date before each batch leaves."""
        places = [start]
        for step, batch in zip(steps, batches, strict=False):
            place = PassPlace(step, batches.state())
            if step - places[-1].step == _HISTORY_STEPS:
                places = [places[-1], place]
            self._write(History([*places, place], worker_began=start.step))
            yield _tensors(batch)
