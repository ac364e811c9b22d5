"""The built-in network in PyTorch, with its optimiser, its checkpoints and its export."""
