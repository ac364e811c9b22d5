"""What a network is trained to predict, in NumPy. `Loss` computes the same in PyTorch."""

import numpy as np

from datapipe.jit.compile import Float32Array


def targets(score: Float32Array, result: Float32Array, wdl: float, scale: float) -> Float32Array:
    """The mover's win probability: a blend of both labels, or the only one, or NaN where there is neither."""
    by_score, by_result = 0.5 + 0.5 * np.tanh(score / np.float32(2 * scale)), 0.5 + 0.5 * result
    blend = by_score + np.float32(wdl) * (by_result - by_score)
    return np.where(np.isnan(blend), np.fmax(by_score, by_result), blend)  # fmax passes over a NaN.
