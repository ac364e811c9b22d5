"""nnue-pytorch matches each file partly by its own piece counts, which decides the files' shares of its rows."""

import numpy as np
import pytest

import datapipe as dp
from datapipe.sampling.targets import PIECE_COUNT_TARGETS, nnue_pytorch_rates, shares
from tests.stream.common import names

pytestmark = pytest.mark.filterwarnings("ignore:.*differ in scale")
PEERS_SHARE = 0.435  # Measured on such files, with its default settings. One pooled match gives 0.544.


@pytest.fixture(scope="module")
def unlike(reference, tmp_path_factory):
    """Twenty mebibytes each of real data and of the bundled sample."""
    paths = [tmp_path_factory.mktemp("unlike") / f"{name}.binpack" for name in ("real", "sample")]
    for path, original in zip(paths, (reference, dp.sample_path()), strict=True):
        content = original.read_bytes()
        path.write_bytes(content * round((20 << 20) / len(content)))
    return paths


def survivors_by_piece_count(path):
    with dp.Stream(path, features=None, match=None).open(epochs=1) as batches:
        return sum(np.bincount(batch.piece_count, minlength=33) for batch in batches)


@pytest.mark.parametrize(("mode", "where"), [("pick", None), ("pick", "ply >= 0"), ("weigh", None)])
def test_the_files_get_the_shares_that_the_peer_gives_them(unlike, sample, mode, where):
    """It is the second file's share of the rows with a score other than 0."""
    match = dp.Match(mix="nnue-pytorch", tolerance=0.003, mode=mode)
    with dp.Stream(unlike, features=None, match=match, where=where).open(epochs=1) as batches:
        parts = [(names(batch.positions), batch.weight * (batch.score != 0)) for batch in batches]
        report = batches.report()
    rows, weights = map(np.concatenate, zip(*parts, strict=True))
    assert np.average(np.isin(rows, names(sample)), weights=weights) == pytest.approx(PEERS_SHARE, abs=0.02)
    assert report["distance"] < 0.0031


def test_a_file_with_scarce_rows_keeps_its_share_beside_one_that_has_plenty_of_them(unlike, sample, tmp_path):
    """The shares are the formula's. Taking as many rows as all files' copies allow would favour the others."""
    dp.write(tmp_path / "one.binpack", [sample[sample.piece_count >= 20]] * 4)
    paths = [*unlike, tmp_path / "one.binpack"]
    have = np.array([survivors_by_piece_count(path) for path in paths])
    chunk_rows = have.sum(axis=1) * 2**20 / [path.stat().st_size for path in paths]
    expected = shares((have * nnue_pytorch_rates(PIECE_COUNT_TARGETS["default"], have, chunk_rows)).sum(axis=1))
    match = dp.Match(mix="nnue-pytorch", tolerance=0.003)
    with dp.Stream(paths, features=None, match=match).open(epochs=1) as batches:
        total = sum(map(len, batches))
        delivered = [source["delivered"] / total for source in batches.report()["sources"].values()]
    assert delivered == pytest.approx(expected, abs=0.01)
