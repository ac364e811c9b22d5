"""Every batch has the mix that was asked for. The measure is the share of positions from games that White won."""

import gzip
import itertools
import shutil

import numpy as np
import pytest

import datapipe as dp
from datapipe.files.file import DataFile
from tests.stream.common import run

UNFILTERED = {"features": None, "skip": None, "match": None}


def white_won(positions):
    return np.where(positions.white_to_move, positions.result, -positions.result) > 0


def batch_shares(stream, count=400, **options):
    with stream.open(**options) as batches:
        return np.array([white_won(batch).mean() for batch in itertools.islice(batches, count)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixing")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def halves(reference):
    """Half a million positions of each kind."""
    positions = dp.Positions.concatenate([*dp.read(reference)] * 4)
    return [positions[mask][:500_000] for mask in (white_won(positions), ~white_won(positions))]


def encoded(folder, positions, suffix):
    dp.write(folder / f"part.{suffix}", positions)
    return (folder / f"part.{suffix}").read_bytes()


@pytest.fixture(scope="module")
def files(folder, halves):
    """Thirty million positions of each kind: in two files, in one, and in forty that alternate."""
    won, others = (encoded(folder, [half] * 20, "binpack") * 3 for half in halves)
    for name, data in (("won", won), ("others", others), ("joined", won + others)):
        (folder / f"{name}.binpack").write_bytes(data)
    small = [encoded(folder, [half] * 3, "binpack") for half in halves]
    for number in range(40):
        (folder / f"file{number:02}.binpack").write_bytes(small[number % 2])
    return folder


@pytest.mark.parametrize("weight", [7, 29])
def test_every_batch_has_the_weights(files, weight):
    stream = dp.Stream({files / "won.binpack": 1, files / "others.binpack": weight}, **UNFILTERED)
    assert np.abs(batch_shares(stream) - 1 / (1 + weight)).max() < 0.02


@pytest.mark.parametrize("names", [["won", "others"], ["joined"], ["file*"]])
@pytest.mark.parametrize("world_size", [1, 2])
def test_every_batch_has_all_parts_of_the_files(files, names, world_size):
    stream = dp.Stream([files / f"{name}.binpack" for name in names], **UNFILTERED)
    assert np.abs(batch_shares(stream, rank=world_size - 1, world_size=world_size) - 0.5).max() < 0.06


def test_batches_are_alike_with_the_default_rules_and_match(files):
    shares = batch_shares(dp.Stream(files / "joined.binpack", features=None))
    assert 0.3 < shares.mean() < 0.7 and np.abs(shares - shares.mean()).max() < 0.06


@pytest.mark.parametrize("suffix", ["bullet", "viri"])
def test_other_formats_are_mixed_too(folder, halves, suffix):
    if suffix == "bullet":  # It has no colours, so the halves differ in their results.
        halves = [half[half.result > 0][:200_000] for half in halves[:1]] + [halves[1][halves[1].result == 0][:200_000]]
    path = folder / f"joined.{suffix}"
    path.write_bytes(b"".join(encoded(folder, half, suffix) * 8 for half in halves))
    expected = len(halves[0]) / sum(map(len, halves))
    assert np.abs(batch_shares(dp.Stream(path, format=suffix, **UNFILTERED), 150) - expected).max() < 0.06


def test_a_compressed_file_of_ours_is_mixed_like_one_on_disk(folder, halves):
    dp.write(folder / "joined.binpack.zst", [halves[0]] * 12 + [halves[1]] * 12)
    assert np.abs(batch_shares(dp.Stream(folder / "joined.binpack.zst", **UNFILTERED), 200) - 0.5).max() < 0.06


def test_another_compressed_file_is_mixed_if_small_and_warned_of_once_if_large(folder, halves):
    won, others = (gzip.compress(encoded(folder, half, "binpack"), 0) for half in halves)
    (folder / "small.binpack.gz").write_bytes(won * 10 + others * 10)
    assert np.abs(batch_shares(dp.Stream(folder / "small.binpack.gz", **UNFILTERED), 200) - 0.5).max() < 0.06
    (folder / "large.binpack.gz").write_bytes(won * 35 + others * 35)
    with pytest.warns(dp.DataWarning, match="datapipe convert .*large.binpack.gz") as warned:
        batch_shares(dp.Stream(folder / "large.binpack.gz", **UNFILTERED), 200)
    assert len(warned) == 1


@pytest.mark.parametrize("world_size", [13, 32, 130])
def test_a_rank_reads_little_more_than_its_share(files, monkeypatch, world_size):
    loaded, load, path = [], DataFile.load, files / "joined.binpack"
    monkeypatch.setattr(DataFile, "load", lambda file, index: loaded.append(index) or load(file, index))
    report = run(dp.Stream(path, **UNFILTERED), rank=5, world_size=world_size)[1]
    assert len(loaded) <= (path.stat().st_size >> 20) / world_size + 2
    assert report["read"] == pytest.approx(60e6 / world_size, rel=0.5)


def test_more_ranks_than_chunks_is_said_once():
    with pytest.warns(dp.DataWarning, match=r"fewer chunks \(1\) than there are ranks \(3\)") as warned:
        run(dp.Stream(dp.sample_path(), **UNFILTERED), epochs=2, world_size=3)
    assert len(warned) == 1


@pytest.mark.parametrize("suffix", ["binpack", "plain", "plain.gz"])
def test_a_tiny_source_is_read_many_times_over_at_once_and_warned_of(files, halves, monkeypatch, suffix):
    tiny, loaded, decode = files / f"tiny.{suffix}", [], DataFile.load
    dp.write(tiny, halves[0][:50])
    monkeypatch.setattr(DataFile, "load", lambda file, index: loaded.append(index) or decode(file, index))
    with pytest.warns(dp.DataWarning, match=r"tiny\..* more than 10 times in an epoch") as warned:
        shares = batch_shares(dp.Stream({tiny: 1, files / "others.binpack": 1}, **UNFILTERED), 50)
    assert np.abs(shares - 0.5).max() < 0.02 and len(warned) == 1 and len(loaded) < 1000


def test_a_weighted_source_without_positions_is_an_error(tmp_path):
    (tmp_path / "empty.binpack").touch()
    with pytest.raises(dp.DataError, match=r"empty\.binpack: has a weight, but no positions"):
        run(dp.Stream({tmp_path / "empty.binpack": 1, dp.sample_path(): 1}))
