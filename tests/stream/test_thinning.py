"""A match stores few of the rows of abundant bins. No user may be able to tell."""

import numpy as np
import pytest

import datapipe as dp
from datapipe.sampling import thinning
from datapipe.stream.matching import candidates
from tests.stream.common import digest, names, run

pytestmark = pytest.mark.filterwarnings("ignore:.*limits the yield")
CEILING = dp.Skip("none", random=9)


def digests(stream, threads):
    with stream.open(epochs=2, threads=threads) as batches:
        return [digest(batch) for batch in batches], batches.report()


@pytest.mark.parametrize("holdout", [0, 0.1])
@pytest.mark.parametrize("margin", [0.5, 1000])
def test_the_batches_are_the_same_however_many_rows_were_stored(monkeypatch, margin, holdout):
    """With too low a forecast every task is read again, and with a very high one nothing is thinned."""
    stream = dp.Stream([dp.sample_path()] * 4, skip=CEILING, holdout=holdout, features=None, shuffle_rows=50_000)
    usual = digests(stream, 2)
    monkeypatch.setattr(candidates, "_MARGIN", margin)
    assert digests(stream, 3) == usual


@pytest.mark.parametrize("spare", [5, 0])
def test_every_survivor_is_counted_and_no_scarce_row_is_lost(sample, monkeypatch, spare):
    """Without spare candidates, half the bins lack some and have to fall back on all their rows."""
    monkeypatch.setattr(thinning, "_SPARE_DEVIATIONS", spare)
    monkeypatch.setattr(thinning, "_SPARE_ROWS", spare)
    have, target = np.bincount(sample.piece_count, minlength=33), np.ones(33)
    target[:3], target[31] = 0, 100
    match = dp.Match(target=target, max_copies=1, tolerance=0.9)
    found, report = run(dp.Stream(dp.sample_path(), skip=CEILING, match=match, features=None), epochs=3)
    assert report["histograms"]["available"] == (3 * have).tolist()
    assert report["distinct"] == len(found)
    scarce, all_scarce = names(found[found.piece_count == 31]), names(sample[sample.piece_count == 31])
    assert np.array_equal(np.sort(scarce), np.sort(np.tile(all_scarce, 3)))


def test_each_row_of_a_bin_has_the_same_chance(sample):
    epochs, target = 60, np.arange(33) == 12
    rows, copies = np.unique(names(sample[sample.piece_count == 12]), return_counts=True)
    stream = dp.Stream(
        dp.sample_path(), skip=dp.Skip("none", random=299), match=dp.Match(target=target * 1.0), features=None
    )
    found = run(stream, epochs=epochs)[0]
    times = np.bincount(rows.searchsorted(names(found)), minlength=len(rows))[copies == 1]
    chance = len(found) / epochs / copies.sum()
    assert 0.05 < chance < 0.2
    assert times.var() == pytest.approx(epochs * chance * (1 - chance), rel=0.05)  # As for independent draws.
