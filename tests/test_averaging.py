"""Averaging models, which needs no PyTorch and so can be tested on the oldest NumPy too."""

import numpy as np

from datapipe.training.model.snapshot import Snapshot, average


def test_an_average_is_rounded_only_once():
    """In float32 the two products would be rounded before they nearly cancel."""
    first = np.random.default_rng(0).uniform(1, 2, 1000).astype(np.float32)
    second = first / np.float32(-3)
    mean = average([Snapshot({"w": first}, {}, {}, positions=10), Snapshot({"w": second}, {}, {}, positions=30)])
    exact = [0.25 * one + 0.75 * other for one, other in zip(first.tolist(), second.tolist(), strict=True)]
    assert mean.weights["w"].dtype == np.float32
    assert mean.weights["w"].tolist() == exact
