"""Feeding other people's trainers: PyTorch, nnue-pytorch, and programs that read a pipe."""
