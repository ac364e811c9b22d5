"""The trainer's callback."""

from collections.abc import Mapping
from typing import Any

from datapipe.integrations.drop_in.datasets import FixedNumBatchesDataset
from datapipe.integrations.drop_in.seeds import say
from datapipe.integrations.pytorch import torch

_KEY = "data_states"  # In a checkpoint: a list by rank, of lists with the states of training and of any validation.


class DataState:
    """Keeps every rank's place in the data in the trainer's checkpoints. It takes the trainer's two `DataLoader`s."""

    def __init__(self, train: Any, val: Any = None) -> None:
        self._datasets = [_dataset_of(loader) for loader in (train, val) if loader is not None]
        self._states: list[Any] = []

    def on_train_start(self, trainer: Any) -> None:
        self._gather(trainer)

    def on_train_batch_end(self, trainer: Any, batch: Any, batch_idx: int, outputs: Any) -> None:
        """A callback that stands before this one may save at the epoch's end, before this one hears of it."""
        if batch_idx + 1 == trainer.num_training_batches:
            self._gather(trainer)

    def on_train_epoch_end(self, trainer: Any) -> None:
        self._gather(trainer)

    def on_save_checkpoint(self, trainer: Any, checkpoint: dict[str, Any]) -> None:
        """Only rank 0 may get here, so the others' states must have been gathered before."""
        checkpoint[_KEY] = self._states

    def on_load_checkpoint(self, trainer: Any, checkpoint: Mapping[str, Any]) -> None:
        """If only validation's state does not fit, training still resumes."""
        resumed = 0
        try:
            for dataset, state in zip(self._datasets, _own_states(checkpoint, trainer), strict=False):
                dataset._resume_at_once(state)
                resumed += 1
        except ValueError as error:
            for dataset in self._datasets[resumed:]:
                dataset._start_afresh(checkpoint.get("global_step", 0))
            data = "validation data" if resumed else "data"
            say(f"rank {trainer.rank} starts its {data} afresh, because {error}")

    def _gather(self, trainer: Any) -> None:
        own = [dataset.state_dict() for dataset in self._datasets]
        self._states = [own] * trainer.world_size
        if trainer.world_size > 1:
            torch.distributed.all_gather_object(self._states, own)


def _dataset_of(loader: Any) -> FixedNumBatchesDataset:
    dataset = loader if isinstance(loader, FixedNumBatchesDataset) else getattr(loader, "dataset", loader)
    if not isinstance(dataset, FixedNumBatchesDataset):
        found = f"{type(dataset).__module__}.{type(dataset).__name__}"
        raise TypeError(f"DataState needs DataLoaders of datapipe's FixedNumBatchesDataset, not of {found}")
    return dataset


def _own_states(checkpoint: Mapping[str, Any], trainer: Any) -> Any:
    states = checkpoint.get(_KEY)
    if not states:
        raise ValueError("the checkpoint was made without DataState")
    if len(states) != trainer.world_size:
        raise ValueError(f"the number of ranks was {len(states)} and is {trainer.world_size}")
    return states[trainer.rank]
