"""A position without a ply gets none from our own conversions."""

import numpy as np
import pytest

import datapipe as dp


def read(path):
    return dp.Positions.concatenate(dp.read(path))


@pytest.fixture(scope="module")
def plyless(tmp_path_factory):
    path = tmp_path_factory.mktemp("plyless") / "a.bullet"
    dp.write(path, read(dp.sample_path())[:3000])
    return path


@pytest.mark.parametrize("suffix", ["binpack", "bin", "plain", "marlin", "fen", "epd", "csv"])
def test_a_missing_ply_stays_missing(plyless, tmp_path, suffix):
    dp.write(tmp_path / f"b.{suffix}", dp.read(plyless))
    assert (read(tmp_path / f"b.{suffix}").ply == -1).all()


def test_the_default_rules_keep_as_much_of_a_converted_file(plyless, tmp_path):
    dp.write(tmp_path / "b.binpack", dp.read(plyless))
    counts = []
    for path in (plyless, tmp_path / "b.binpack"):
        with dp.Stream(path, features=None, match=None).open(epochs=1) as batches:
            counts.append(sum(map(len, batches)))
    assert counts[0] == counts[1] > 2500


@pytest.mark.parametrize("suffix", ["binpack", "bin", "plain"])
def test_ply_0_with_a_move_is_a_ply(tmp_path, suffix):
    fen = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1"
    entries = [("e2e4", 0), ("0000", 0), ("0000", 4)]
    text = "".join(f"fen {fen}\nmove {move}\nscore 1\nply {ply}\nresult 0\ne\n" for move, ply in entries)
    (tmp_path / "given.plain").write_text(text)
    dp.write(tmp_path / f"b.{suffix}", dp.read(tmp_path / "given.plain"))
    assert np.array_equal(read(tmp_path / f"b.{suffix}").ply, [0, -1, 4])
