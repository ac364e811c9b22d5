"""`convert --mask` keeps games whole, and takes the scores of the positions that a filter would drop."""

import numpy as np
import pytest

import datapipe as dp
from tests.binary.models import whole
from tests.games import entries_of, random_game, write_plain

pytestmark = pytest.mark.filterwarnings("ignore:.*(target|yield|bins):datapipe.errors.DataWarning")

GAMES = [entry for seed in range(60) for entry in random_game(seed, plies=60)]


@pytest.fixture
def inputs(tmp_path):
    return [write_plain(tmp_path / f"{part}.plain", GAMES[part * 1200 : (part + 1) * 1200]) for part in range(3)]


def scored(positions):
    return positions[~np.isnan(positions.score)]


@pytest.mark.parametrize("suffix", ["binpack", "viri", "plain"])
@pytest.mark.parametrize(
    "options",
    [
        {"where": "score > 0"},
        {"skip": "default"},
        {"where": "ply > 10", "skip": "capture,random=1", "match": "uniform", "seed": 3},
        {"skip": "default", "interleave": True, "sample": 0.5},
        {"where": "score > 0", "skip": "check", "limit": 700},
    ],
    ids=str,
)
def test_the_positions_with_scores_are_those_of_the_filtered_file(inputs, tmp_path, suffix, options):
    masked, filtered = tmp_path / f"masked.{suffix}", tmp_path / f"filtered.{suffix}"
    report, plain_report = dp.convert(inputs, masked, mask=True, **options), dp.convert(inputs, filtered, **options)
    assert entries_of([scored(whole(masked))]) == entries_of(dp.read(filtered))
    assert report["written"] - report["masked"] == plain_report["written"] > 0
    assert report["masked"] > 0
    assert report["reached_limit"] == ("limit" in options)
    if not options.keys() & {"sample", "limit"}:
        assert whole(masked).fens() == whole(inputs).fens()


def test_a_masked_real_binpack_stays_small_and_streams_as_the_filtered_one(reference, tmp_path):
    masked, filtered = tmp_path / "masked.binpack", tmp_path / "filtered.binpack"
    dp.convert(reference, masked, skip="default", mask=True)
    dp.convert(reference, filtered, skip="default")
    assert masked.stat().st_size <= 1.3 * reference.stat().st_size

    def streamed(path):
        with dp.Stream(path, features=None, skip="none,unscored", match=None).open(epochs=1) as batches:
            found = dp.Positions.concatenate(batch.positions for batch in batches)
        return sorted(zip(found.fens(), found.score.tolist(), strict=True))

    assert streamed(masked) == streamed(filtered)


def test_blocks_that_wait_for_a_match_on_the_disk_give_the_same_file(tmp_path):
    for memory in (1, 256):
        dp.convert([dp.sample_path()] * 2, tmp_path / f"{memory}.binpack", match="default", mask=True, memory=memory)
    assert (tmp_path / "1.binpack").read_bytes() == (tmp_path / "256.binpack").read_bytes()


@pytest.mark.parametrize(
    ("out", "flags", "cause"),
    [
        ("out.bullet", "--skip default", "in bullet it would gain nothing"),
        ("out.binpack", "--skip default --to fen.zst", "in fen it would gain nothing"),
        ("out.binpack", "--skip default --shuffle", "--shuffle"),
        ("out.binpack", "--skip default --dedup", "--dedup"),
        ("out.binpack", "--match default --max-copies 2", "--max-copies 1"),
        ("out.binpack", "", "needs --where, --skip or --match"),
    ],
)
def test_masking_is_refused_where_it_makes_no_sense(inputs, command, tmp_path, out, flags, cause):
    status, _, error = command("convert", *inputs, tmp_path / out, "--mask", *flags.split())
    assert (status, cause in error) == (2, True)
    assert not (tmp_path / out).exists()


def test_positions_without_scores_cannot_be_masked(inputs, tmp_path):
    dp.write(tmp_path / "bare.binpack", whole(inputs).replace(score=np.nan))
    with pytest.raises(dp.DataError, match="have none either"):
        dp.convert(tmp_path / "bare.binpack", tmp_path / "out.binpack", where="ply > 10", mask=True)
    assert not (tmp_path / "out.binpack").exists()
