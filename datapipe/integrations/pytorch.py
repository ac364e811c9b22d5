"""PyTorch itself, and what both of its integrations need from it: ranks, and batches sent ahead to a device."""

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeAlias

from datapipe.runtime.pool import ThreadPool

try:
    import torch
except ModuleNotFoundError:
    raise ModuleNotFoundError('this needs PyTorch: from a clone, run pip install ".[torch]"', name="torch") from None

__all__ = ["Device", "Prefetcher", "distributed_ranks", "move", "torch", "worker_id"]

Device: TypeAlias = torch.device | str


def distributed_ranks() -> tuple[int, int] | None:
    """This process's rank and the world size, if it is in a process group."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return None


def worker_id() -> int | None:
    """This process's number among a DataLoader's workers, if it is one."""
    info = torch.utils.data.get_worker_info()
    return info.id if info else None


def move(tensor: torch.Tensor, device: Device, pin: bool) -> torch.Tensor:
    """A tensor that is already there, and need not be pinned, is not copied."""
    if pin and tensor.is_cpu and torch.cuda.is_available():
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def _moved(item: Any, device: torch.device, sent: list[torch.Tensor]) -> Any:
    """A tensor, or tuples, lists and dicts of tensors and other things. `sent` gathers the moved tensors."""
    if isinstance(item, torch.Tensor):
        sent.append(move(item, device, device.type == "cuda"))
        return sent[-1]
    if isinstance(item, dict):
        return {name: _moved(part, device, sent) for name, part in item.items()}
    if isinstance(item, tuple | list):
        return getattr(item, "_make", type(item))(_moved(part, device, sent) for part in item)
    return item


def _fetch(
    pairs: Iterator[tuple[Any, Any]], device: torch.device, side: torch.cuda.Stream | None
) -> Callable[[], tuple[Any, Any]]:
    """Start the next item on its way. The function that this gives hands it over, on the caller's thread."""
    sent: list[torch.Tensor] = []
    with torch.cuda.stream(side) if side else contextlib.nullcontext():
        item, note = next(pairs)
        item, arrived = _moved(item, device, sent), side.record_event() if side else None

    def hand_over() -> tuple[Any, Any]:
        if arrived is not None:
            current = torch.cuda.current_stream(device)
            current.wait_event(arrived)
            for tensor in sent:
                tensor.record_stream(current)  # Or the side stream could reuse its memory while this one reads it.
        return item, note

    return hand_over


class Prefetcher:
    """A thread takes pairs of an item and a note ahead, and moves the items' tensors to a device.

    For CUDA they go through pinned memory, on a side stream. Closing or dropping this ends the thread.
    """

    def __init__(self, pairs: Iterator[tuple[Any, Any]], device: torch.device, depth: int) -> None:
        side = torch.cuda.Stream(device) if device.type == "cuda" else None
        device = side.device if side else device  # A bare "cuda" is this thread's current device, not the other's.
        self._thread = ThreadPool(1)
        if side:
            self._thread.submit(torch.cuda.set_device, device)
        self._task = functools.partial(_fetch, pairs, device, side)
        self._coming = deque(self._thread.submit(self._task) for _ in range(depth))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[Any, Any]:
        self._coming.append(self._thread.submit(self._task))
        return self._coming.popleft().result()()

    def close(self) -> None:
        self._thread.shutdown()
