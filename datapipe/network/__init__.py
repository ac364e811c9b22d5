"""A network's shape, its exported files and their evaluation in integers. Nothing here needs PyTorch."""
