"""What nnue-pytorch imports from its `data_loader` package. Needs the `torch` extra."""

from datapipe.integrations.nnue_config import DataloaderDDPConfig, DataloaderSkipConfig
from datapipe.integrations.nnue_loaders import (
    FenBatchProvider,
    FixedNumBatchesDataset,
    SparseBatchDataset,
    SparseBatchProvider,
)
from datapipe.integrations.nnue_tensors import SparseBatchPtr, destroy_sparse_batch, get_sparse_batch_from_fens

__all__ = [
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
