"""Parquet with row groups as large as pandas and others write them."""

import itertools
import subprocess
import sys

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

import datapipe as dp
from tests.stream.common import run, same_rows

PLAIN = {"features": None, "skip": None, "match": None}
ROWS = 200_000


@pytest.fixture(scope="module")
def numbered():
    """Real positions, with the number of each one's game as its score."""
    sample = dp.Positions.concatenate(dp.read(dp.sample_path()))[:ROWS]
    return sample.replace(score=np.cumsum(np.diff(sample.ply, prepend=0) != 1))


@pytest.fixture(scope="module")
def regrouped(numbered, tmp_path_factory):
    folder = tmp_path_factory.mktemp("groups")
    dp.write(folder / "own.parquet", numbered)
    table = pyarrow.parquet.read_table(folder / "own.parquet")

    def write(group_rows):
        pyarrow.parquet.write_table(table, folder / f"{group_rows}.parquet", row_group_size=group_rows)
        return folder / f"{group_rows}.parquet"

    return write


@pytest.mark.filterwarnings("ignore:.*fewer chunks")
def test_every_batch_mixes_all_of_a_large_group_and_every_rank_gets_its_share(regrouped, numbered):
    stream, middle = dp.Stream(regrouped(ROWS), **PLAIN), numbered.score[ROWS // 2]
    ranks = [run(stream, rank=rank, world_size=4)[0] for rank in range(4)]
    assert same_rows(dp.Positions.concatenate(ranks), numbered)
    assert [len(rank) for rank in ranks] == pytest.approx([ROWS / 4] * 4, rel=0.05)
    with stream.open() as batches:
        assert all(abs(np.mean(batch.score < middle) - 0.5) < 0.06 for batch in itertools.islice(batches, 5))


def test_a_game_that_two_groups_share_is_on_one_side_of_the_holdout(regrouped, numbered, tmp_path):
    dp.write(tmp_path / "same.binpack", numbered)
    held, wanted = (
        run(dp.Stream(path, holdout=0.3, split="holdout", **PLAIN))[0]
        for path in (regrouped(500), tmp_path / "same.binpack")
    )
    assert same_rows(held, wanted)


@pytest.mark.parametrize("suffix", ["parquet", "parquet.zst", "parquet.gz"])
def test_reading_in_order_gives_each_row_once_in_blocks_of_whole_games(numbered, tmp_path, suffix):
    dp.write(tmp_path / f"a.{suffix}", numbered[:140_000])
    blocks = list(dp.read(tmp_path / f"a.{suffix}", threads=3))
    assert len(blocks) > 1 and all(one.score[-1] != other.score[0] for one, other in itertools.pairwise(blocks))
    assert np.array_equal(dp.Positions.concatenate(blocks).ply, numbered.ply[:140_000])


def test_a_seal_keeps_out_every_row_of_a_changed_page(regrouped, numbered, command):
    path = regrouped(100_000)
    assert command("check", "--seal", path)[0] == 0
    data = bytearray(path.read_bytes())
    data[len(data) // 4] ^= 1
    path.write_bytes(data)
    with pytest.warns(dp.DataWarning, match="does not match its seal"):
        left = dp.Positions.concatenate(dp.read(path, on_error="skip"))
    assert 0 < len(left) < ROWS and {*left.fens()} <= {*numbered.fens()}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_tiny_file_of_huge_groups_is_mixed_within_a_gigabyte(tmp_path):
    rows, fen = 16_000_000, pyarrow.array(["4k3/8/8/8/8/8/4P3/4K3 w - - 0 40"])
    fens = pyarrow.DictionaryArray.from_arrays(np.zeros(rows, np.int8), fen)
    tables = (pyarrow.table({"fen": fens, "score": np.full(rows, group, np.int8)}) for group in range(3))
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(tmp_path / "a.parquet", first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table, row_group_size=rows)
    script = (
        "import sys, numpy as np, datapipe as dp\n"
        "source = dp.Source(sys.argv[1], view='mover')\n"
        "with dp.Stream(source, skip=None, match=None).open(threads=2) as batches:\n"
        "    print(*np.bincount(next(batches).score.astype(int)) / 16384)\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    *shares, peak = map(float, subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.parquet"]).split())
    assert shares == pytest.approx([1 / 3] * 3, abs=0.06) and peak * 1024 < 1e9
