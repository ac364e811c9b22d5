"""What nnue-pytorch imports from its `data_loader` package. Needs the `torch` extra."""

from datapipe import chess_version  # noqa: F401  # It refuses the trainer's pinned python-chess.
from datapipe.integrations.drop_in.callback import DataState
from datapipe.integrations.drop_in.datasets import FixedNumBatchesDataset, SparseBatchDataset
from datapipe.integrations.drop_in.providers import FenBatchProvider, SparseBatchProvider
from datapipe.integrations.drop_in.tensors import SparseBatchPtr, destroy_sparse_batch, get_sparse_batch_from_fens
from datapipe.integrations.nnue_config import DataloaderDDPConfig, DataloaderSkipConfig

__all__ = [
    "DataState",
    "DataloaderDDPConfig",
    "DataloaderSkipConfig",
    "FenBatchProvider",
    "FixedNumBatchesDataset",
    "SparseBatchDataset",
    "SparseBatchProvider",
    "SparseBatchPtr",
    "destroy_sparse_batch",
    "get_sparse_batch_from_fens",
]
