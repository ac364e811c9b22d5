"""Ranks that agree on a share seed, and otherwise have seeds of their own."""

import gzip
import itertools

import numpy as np
import pytest

import datapipe as dp
from datapipe.stream.iterator import Batches
from tests.stream.common import digest, names, same_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*fewer chunks")
_ROWS = 150_000


@pytest.fixture(scope="module")
def layouts(sample, parts, tmp_path_factory):
    """Each layout's paths and positions. Two of the compressed files are read in turn, and dealt out by segments."""
    folder = tmp_path_factory.mktemp("layouts")
    dp.write(folder / "one.bin", sample[:_ROWS])
    for number in range(9):
        (folder / f"{number}.bin.gz").write_bytes(gzip.compress((folder / "one.bin").read_bytes(), 1))
    return {
        "one chunk": (dp.sample_path(), sample),
        "many files": (parts, sample),
        "rows": (folder / "one.bin", sample[:_ROWS]),
        "compressed": (str(folder / "*.gz"), dp.Positions.concatenate([sample[:_ROWS]] * 9)),
    }


def opened(paths, seed, rank=0, world_size=1, state=None):
    """A stage that never ends makes the tasks small, so that a round of these few positions has many."""
    stream = dp.Stream(paths, batch_size=4096, skip=None, match=None, seed=seed, stages=[{"rows": 10**9}, {}])
    return Batches(stream, threads=1, epochs=1, rank=rank, world_size=world_size, state=state, share_seed=0)


@pytest.mark.parametrize("layout", ["one chunk", "many files", "rows", "compressed"])
def test_ranks_with_different_seeds_get_disjoint_parts_that_together_are_everything(layouts, layout):
    paths, everything = layouts[layout]
    shares = [batch.positions for rank in range(2) for batch in opened(paths, 10 + rank, rank, 2)]
    assert same_rows(dp.Positions.concatenate(shares), everything)


def test_each_seed_begins_at_other_positions_of_a_single_chunk(small_windows):
    starts = [
        np.concatenate([names(batch.positions) for batch in itertools.islice(opened(dp.sample_path(), seed), 5)])
        for seed in range(6)
    ]
    assert np.mean([np.isin(one, other).mean() for one, other in itertools.combinations(starts, 2)]) < 0.3


def test_a_round_that_begins_within_a_segment_resumes_exactly(small_windows):
    batches, states, digests = opened(dp.sample_path(), 3, 1, 2), [], []
    for batch in batches:
        digests.append(digest(batch))
        states.append(batches.state())
    for at in range(0, len(states), 7):
        assert list(map(digest, opened(dp.sample_path(), 3, 1, 2, states[at]))) == digests[at + 1 :]
