import itertools

import numpy as np
import pytest

import datapipe as dp
from datapipe.sampling.targets import PIECE_COUNT_TARGETS


@pytest.fixture(scope="session")
def sample():
    return dp.Positions.concatenate(dp.read(dp.sample_path()))


@pytest.fixture(scope="session")
def games(sample):
    """The sample's games, as slices."""
    starts = [0, *np.flatnonzero(np.diff(sample.ply) != 1) + 1, len(sample)]
    return [slice(start, stop) for start, stop in itertools.pairwise(starts)]


@pytest.fixture(scope="session")
def parts(sample, games, tmp_path_factory):
    """The sample as forty files of whole games; gives their pattern."""
    folder = tmp_path_factory.mktemp("parts")
    for number, chosen in enumerate(np.array_split(np.arange(len(games)), 40)):
        dp.write(folder / f"{number:02}.binpack", sample[games[chosen[0]].start : games[chosen[-1]].stop])
    return str(folder / "*.binpack")


@pytest.fixture(scope="session")
def wanted():
    """The default target over the piece counts that the sample has."""
    return PIECE_COUNT_TARGETS["default"] * (np.arange(33) > 2)


@pytest.fixture
def small_windows(monkeypatch):
    """Streams that are made in the test shuffle few rows together, so that the sample fills many windows."""
    monkeypatch.setitem(dp.Stream.__init__.__kwdefaults__, "shuffle_rows", 25_000)
