"""A source that can give no row for lack of a label is an error at the start, and a single such file is named."""

import itertools

import numpy as np
import pytest

import datapipe as dp
from datapipe.where.missing import is_never_true
from tests.stream.common import run


@pytest.fixture(scope="module")
def folder(sample, tmp_path_factory):
    folder, unscored = tmp_path_factory.mktemp("labels"), sample[:3000].replace(score=np.nan)
    for name in ("a.binpack", "b.bullet", "b.bullet.gz"):
        dp.write(folder / name, sample[:3000])
    for name in ("z.binpack", "z.epd"):
        dp.write(folder / name, unscored)
    dp.write(folder / "late.fen", [sample[:40_000].replace(score=np.nan), sample[:100]])
    return folder


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("b.bullet", {"where": "ply >= 16"}, r"no position has a ply, which the filter 'ply >= 16'.*not has_ply or"),
        ("b.bullet.gz", {"where": "score > 0 and is_capture"}, "no position has a move"),
        ("b.bullet", {"match": dp.Match(key="ply", target="uniform")}, "a ply, which the match's key.*another key"),
        ("b.bullet", {"stages": [{"rows": 10**9}, {"where": "ply > 3"}]}, "no position has a ply"),
        ("z.*", {}, "no position has a score, which the skip rule unscored.*unscored=off"),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_source_without_the_label_is_refused_when_the_stream_opens(folder, name, options, words, weighted):
    paths = [folder / "a.binpack", folder / name]
    with pytest.raises(dp.DataError, match=words) as refusal:
        dp.Stream(dict.fromkeys(paths, 1) if weighted else paths, **options).open()
    assert str(refusal.value).startswith(str(folder / name))


def test_each_way_out_works(folder):
    plain = {"features": None, "skip": None, "match": None}
    for stream in (
        dp.Stream([folder / "a.binpack", folder / "b.bullet"], where="not has_ply or ply >= 16", **plain),
        dp.Stream([dp.Source(folder / "a.binpack", where="ply >= 16"), folder / "b.bullet"], **plain),
    ):
        assert run(stream)[1]["sources"][str(folder / "b.bullet")]["delivered"] == 3000


def test_a_single_file_without_the_label_is_named_once_and_reported(folder):
    with pytest.warns(dp.DataWarning, match=r"z\.binpack: gives no rows: no position has a score") as warned:
        report = run(dp.Stream(folder / "*.binpack", features=None, match=None), epochs=2)[1]
    assert len(warned) == 1 and report["skipped"]["unscored"] == 6000
    assert report["unusable_files"] == [{"path": str(folder / "z.binpack"), "lacks": "score"}]


def test_a_file_whose_labels_come_late_is_read(folder):
    assert len(run(dp.Stream(folder / "late.fen", features=None, skip="unscored", match=None))[0]) == 100


def test_an_expression_is_refused_just_if_no_position_without_a_ply_passes_it(folder):
    parts = ["ply > 9", "not ply < 9", "has_ply", "score > 0", "abs(ply - 1)", "min(ply, score) != 0"]
    for left, joint, right in itertools.product(parts, ["and", "or", "and not"], parts):
        where = f"({left}) {joint} ({right})"
        if left != right:
            assert is_never_true(where, {"ply"}) == (not list(dp.read(folder / "b.bullet", where=where))), where


def test_convert_refuses_such_a_source_too(folder, command, tmp_path):
    inputs = folder / "a.binpack", folder / "b.bullet"
    status, _, err = command("convert", *inputs, tmp_path / "out.bullet", "--where", "ply >= 16")
    assert (status, "b.bullet: gives no rows: no position has a ply" in err) == (1, True) and not [*tmp_path.iterdir()]
