"""The code that takes a training step: the fused kernels, or PyTorch."""
