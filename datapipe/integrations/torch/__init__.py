"""A stream as a PyTorch dataset."""
