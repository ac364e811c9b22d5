"""The constants of AdamW, which its PyTorch form and the fused kernels share."""

MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8
