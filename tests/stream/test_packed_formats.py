"""A stream decodes viriformat and bulletformat as it applies its rules. `dp.read` and python-chess are the oracles."""

import numpy as np
import pytest

import datapipe as dp
from tests.stream.common import run, same_rows

FORMATS = ["viri", "bullet"]
NO_CHANCE = dp.Skip(result_mismatch=False, opening=False, early_ply=10)


@pytest.fixture(scope="module")
def written(reference, tmp_path_factory):
    """Real positions, with their false zeros. Those without a score get one, so that the games stay whole."""
    folder, positions = tmp_path_factory.mktemp("packed"), dp.Positions.concatenate(dp.read(reference))[:150_000]
    for format in FORMATS:
        dp.write(folder / f"games.{format}", positions.replace(score=np.nan_to_num(positions.score)))
    return {format: folder / f"games.{format}" for format in FORMATS}


def epoch(source, **options):
    return run(dp.Stream(source, features=None, match=None, **options))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("scale", [1, 0.5])
def test_an_unfiltered_epoch_is_the_files_positions(written, format, scale):
    source = dp.Source(written[format], score_scale=scale)
    found, wanted = epoch(source, skip=None)[0], dp.Positions.concatenate(dp.read(source))
    assert same_rows(found, wanted) and found.result.sum() == wanted.result.sum()


@pytest.mark.parametrize("format", FORMATS)
def test_the_rules_judge_as_they_do_rows_that_were_decoded_first(written, format):
    (found, report), (wanted, other) = (
        epoch(written[format], skip=NO_CHANCE, on_error=how) for how in ("raise", "skip")
    )
    assert same_rows(found, wanted) and report["skipped"] == other["skipped"]
    assert report["skipped"]["check"] > 0 and (report["skipped"]["false_zero"] > 0) == (format == "viri")


@pytest.mark.filterwarnings("ignore:.*differ in scale")
def test_formats_mix_in_one_task(written):
    paths = [dp.sample_path(), *written.values()]
    found, report = epoch(paths, skip=None)
    assert same_rows(found, dp.Positions.concatenate(dp.read(paths)))
    assert [source["delivered"] for source in report["sources"].values()] == [400_092, 150_000, 150_000]


@pytest.mark.parametrize("format", FORMATS)
def test_a_stream_finds_all_the_damage_that_reading_does(written, format, tmp_path):
    path, random, errors = tmp_path / f"bad.{format}", np.random.default_rng(0), 0
    dp.write(path, next(dp.read(written[format]))[:8000])
    content = path.read_bytes()
    for at in random.integers(len(content), size=40):
        damaged = bytearray(content)
        damaged[at] ^= 1 << random.integers(8)
        path.write_bytes(damaged)
        try:
            wanted = dp.Positions.concatenate(dp.read(path))
        except dp.DataError as error:
            errors += 1
            with pytest.raises(dp.DataError) as raised:
                epoch(path, skip=None)
            assert str(raised.value) == str(error)
        else:
            assert same_rows(epoch(path, skip=None)[0], wanted)
    assert 5 < errors < 35
