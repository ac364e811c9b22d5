import numpy as np
import pytest

from datapipe.sampling.online import RATES, USUAL, OnlineBaseline


def kept(weights, blocks):
    baseline = OnlineBaseline(weights)
    for keys in blocks:
        baseline.add(keys)
    return baseline.kept


def test_data_that_already_fits_loses_all_but_the_rate():
    keys = np.random.default_rng(0).choice(3, 1_000_000, p=[0.2, 0.3, 0.5])
    assert RATES[USUAL] == 0.025
    assert kept([2, 3, 5], [keys]).sum(axis=1) / len(keys) == pytest.approx(RATES, rel=0.05)


def test_a_bin_is_kept_in_proportion_to_its_scarcity_until_it_is_taken_whole():
    keys = np.random.default_rng(0).choice(4, 2_000_000, p=[0.8, 0.08, 0.005, 0.115])
    chances = kept([1, 1, 1, 0], [keys])[USUAL] / np.bincount(keys)
    assert chances == pytest.approx([0.025, 0.25, 1, 0], rel=0.03)


def test_the_size_of_the_blocks_changes_nothing():
    keys = np.random.default_rng(0).integers(5, size=45_000)
    assert np.array_equal(kept(range(5), [keys]), kept(range(5), np.split(keys, [0, 7, 9_999, 30_000])))


@pytest.mark.parametrize("key", [-1, 2])
def test_a_key_without_a_bin_is_refused(key):
    with pytest.raises(ValueError, match="from 0 to 1"):
        kept([1, 1], [[0, key]])
