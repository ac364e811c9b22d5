"""OpenBench's archives of games, and the suffixes that bullet's users give their files."""

import bz2
import gzip
import io
import tarfile

import pytest

import datapipe as dp

GAME = '[Result "1-0"]\n\n{} {{+0.31 14/22 120 250000}} e5 {{-0.20 13/20 110 240000}} 1-0'
MEMBERS = {
    "1.7.0.pgn.bz2": bz2.compress(GAME.format("e4").encode()),
    "games/._1.7.1.pgn": b"\0\5\26\7",
    "games/1.7.1.PGN": b"\xef\xbb\xbf" + GAME.format("d4").encode(),
    "1.7.2.pgn.gz": gzip.compress(GAME.format("c4").encode()),
}


def archive(members):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as tar:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
    return data.getvalue()


def moves(path):
    positions = dp.Positions.concatenate(dp.read(path))
    return list(zip(positions.moves(), positions.score.tolist(), strict=True))


def test_every_game_of_an_archive_is_read_also_in_a_folder_and_after_joining_two(tmp_path):
    (tmp_path / "1.pgn.tar").write_bytes(archive(MEMBERS) * 2)
    assert moves(tmp_path) == [one for first in ("e2e4", "d2d4", "c2c4") for one in ((first, 31), ("e7e5", -20))] * 2


@pytest.mark.parametrize("size", [0, 100, 512, 540, 1024, 2600, 4096])
def test_an_archive_that_is_cut_short_is_an_error_even_between_its_files(tmp_path, size):
    (tmp_path / "1.pgn.tar").write_bytes(archive(MEMBERS)[:size])
    with pytest.raises(dp.DataError, match=r"1\.pgn\.tar: .*truncated"):
        moves(tmp_path / "1.pgn.tar")


def test_a_damaged_header_and_another_kind_of_file_are_errors(tmp_path):
    whole, path = archive(MEMBERS), tmp_path / "1.pgn.tar"
    for data, cause in ((whole[:2048] + b"x" + whole[2049:], "damaged"), (archive({"a.epd": b""}), r"'a\.epd'")):
        path.write_bytes(data)
        with pytest.raises(dp.DataError, match=cause):
            moves(path)
    with pytest.raises(dp.DataError, match="never written"):
        dp.write(tmp_path / "a.bin.tar", next(dp.read(dp.sample_path()))[:9])


@pytest.mark.parametrize(("suffix", "format"), [("bf", "bullet"), ("vbinpack", "viri")])
def test_bullets_other_suffixes_name_their_formats(tmp_path, suffix, format):
    dp.write(path := tmp_path / f"games.{suffix}", positions := next(dp.read(dp.sample_path()))[:500], format=format)
    assert next(dp.read(path)).score.tolist() == positions.score.tolist()
