"""A stream as a PyTorch dataset. Needs the `torch` extra."""

from datapipe.integrations.dataset import Dataset, TensorBatch

__all__ = ["Dataset", "TensorBatch"]
