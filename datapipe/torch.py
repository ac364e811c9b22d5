"""A stream as a PyTorch dataset. Needs the `torch` extra."""

from datapipe.integrations.torch.dataset import Dataset, MoverTensorBatch, TensorBatch

__all__ = ["Dataset", "MoverTensorBatch", "TensorBatch"]
