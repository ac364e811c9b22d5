import json
import os
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import datapipe as dp
from tests.games import random_games, write_plain
from tests.platforms import NOT_FOUND, needs, needs_named_pipes

pytestmark = pytest.mark.filterwarnings("ignore::datapipe.errors.DataWarning")


@pytest.fixture
def bench(command):
    def run(*arguments):
        status, out, err = command("bench", "--json", "--threads", 2, *arguments)
        assert status == 0, err
        return json.loads(out)

    return run


def test_the_reference_gives_the_known_yields(bench, reference):
    report = bench(reference)
    assert (report["read"], report["skipped"]["capture"], report["stopped_early"]) == (434_921, 42_157, False)
    expected = {  # Kept, distinct, distance. The online figures are those of nnue-pytorch's own loader.
        "online": (0.075, 0.075, 0.0155),
        "offline": (0.120, 0.117, 0.01),
        "without_copies": (0.060, 0.060, 0.01),
    }
    for name, (kept, distinct, distance) in expected.items():
        assert (report[name]["kept"], report[name]["distinct"]) == pytest.approx((kept, distinct), abs=0.003)
        assert report[name]["distance"] == pytest.approx(distance, abs=0.001)
    for name, kept in (("equal_distance", 0.155), ("equal_distance_without_copies", 0.077)):
        assert report[name]["kept"] == pytest.approx(kept, rel=0.05)
        assert report[name]["distance"] == pytest.approx(report["online"]["distance"], abs=2e-4)
    assert report["online_retuned"]["distance"] <= 0.0101
    assert 0.04 < report["online_retuned"]["kept"] < report["without_copies"]["kept"]


def test_the_offline_figures_are_those_of_a_stream_with_the_same_options(bench):
    report = bench("--skip", "heavy", "--match", "parabola", "--max-copies", 3, "--tolerance", 0.03, "--seed", 5)
    match = dp.Match(target="parabola", max_copies=3, tolerance=0.03)
    with dp.Stream(dp.sample_path(), skip="heavy", match=match, seed=5).open(epochs=1) as batches:
        pieces = np.concatenate([batch.piece_count for batch in batches])
        own = batches.report()
    assert (report["read"], report["skipped"]) == (own["read"], own["skipped"])
    assert report["offline"]["kept"] == len(pieces) / own["read"]
    assert report["offline"]["distance"] == pytest.approx(own["distance"])
    assert report["offline"]["histogram"] == pytest.approx(np.bincount(pieces, minlength=33) / len(pieces))
    speed = report["speed"]
    assert speed["delivered_per_second"] / speed["read_per_second"] == pytest.approx(report["offline"]["kept"], rel=0.2)


@needs("matplotlib")
@pytest.mark.parametrize("options", [(), ("--key", "score,ply", "--match", "uniform"), ("--match", "none")])
def test_the_text_fits_a_terminal_and_agrees_with_the_json(command, bench, options, tmp_path):
    status, out, _ = command("bench", *options, "--plot", tmp_path / "plot.png")
    report = bench(*options)
    assert status == 0
    assert max(map(len, out.splitlines())) <= 100
    assert f"{report['read']:,} positions from the bundled" in out
    assert f"{report['skipped']['capture']:,}" in out
    assert f"{report['offline']['kept']:.1%}" in out
    assert ("nnue-pytorch" in out) == (report["online"] is not None) == ("none" not in options)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_large_input_stops_at_the_limit_and_says_so(command, bench, tmp_path):
    path = tmp_path / "large.binpack"
    path.write_bytes(dp.sample_path().read_bytes() * 16)
    once, part, whole = bench(), bench(path, "--limit", 1000), bench(path, "--all")
    assert (whole["read"], whole["stopped_early"]) == (16 * once["read"], False)
    assert part["stopped_early"]
    assert part["read"] < whole["read"]
    for method in ("online", "offline"):
        assert part[method]["kept"] == pytest.approx(whole[method]["kept"], rel=0.03)
    assert "Stopped early" in command("bench", path, "--limit", 1000)[1]
    assert not bench("--limit", 1000)["stopped_early"]  # Its only window holds everything.


@needs("matplotlib")
@pytest.mark.parametrize("positions", [1, 3, 200])
def test_a_tiny_file_gets_a_report_but_no_speed(command, tmp_path, positions):
    path = write_plain(tmp_path / "tiny.plain", random_games(4)[:positions])
    status, out, _ = command("bench", path, "--skip", "none", "--plot", tmp_path / "plot.svg")
    assert status == 0
    assert f"Read {positions} position" in out
    assert "Too few rows" in out


@needs("matplotlib")
def test_the_plot_has_a_curve_for_each_max_copies_and_replaces_nothing_unasked(command, tmp_path):
    plot = tmp_path / "plot.svg"
    plot.write_text("mine")
    status, _, err = command("bench", "--plot", plot)
    assert (status, plot.read_text()) == (1, "mine")
    assert "--force" in err
    assert command("bench", "--plot", plot, "--force", "--max-copies", 3)[0] == 0
    ET.parse(plot)
    for label in ("before", "wanted", "online, as nnue-pytorch", *(f"max_copies={n}" for n in (1, 2, 3, 4))):
        assert label in plot.read_text()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["missing.binpack"], 1, f"missing.binpack: {NOT_FOUND}"),
        (["empty.binpack"], 1, "no positions"),
        (["cut.binpack"], 1, "cut.binpack: offset"),
        (["bare.fen"], 1, "unscored"),
        pytest.param(["pipe.binpack"], 2, "only once", marks=needs_named_pipes),
        (["--tolerance", "2"], 2, "tolerance"),
        (["--key", "colour"], 2, "colour"),
        (["--threads", "5000"], 2, "threads"),
        (["--plot", "plot.txt"], 2, ".png"),
        pytest.param(["--plot", "nowhere/plot.png"], 1, "folder", marks=needs("matplotlib")),
    ],
)
def test_bad_input_gets_a_message(command, tmp_path, monkeypatch, arguments, status, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.binpack").touch()
    (tmp_path / "cut.binpack").write_bytes(dp.sample_path().read_bytes()[:5000])
    (tmp_path / "bare.fen").write_text("4k3/8/8/8/8/8/4P3/4K3 w - - 0 1\n")
    if "pipe.binpack" in arguments:
        os.mkfifo("pipe.binpack")
    got, out, err = command("bench", *arguments)
    assert (got, out) == (status, "")
    assert cause in err.splitlines()[-1]


def test_it_leads_with_what_limits_the_yield(bench, command, reference):
    status, out, _ = command("bench", "--threads", 2, reference)
    assert status == 0 and out.startswith("A scarce bin limits the yield: piece_count bin 31 ")
    looser = bench(reference, "--tolerance", 0.05)
    assert f"0.05 would deliver {looser['delivered'] / looser['survivors']:.1%}" in " ".join(out.split())
    thinned = bench(reference, "--skip", "default,random=10")
    assert thinned["advice"].startswith("The rule random=10 limits the yield")
    assert thinned["without_copies"]["kept"] <= thinned["survivors"] / thinned["read"] / 11
