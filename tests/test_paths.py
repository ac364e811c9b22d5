import glob
import ntpath
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest

import datapipe as dp
from datapipe.io.urls import shown


def test_a_pattern_sorts_on_windows_as_on_linux():
    linux = ["data/run1.b/a.binpack", "data/run1/a.binpack", "data/run10/a.binpack", "data/runA/a.binpack"]
    windows = [ntpath.normpath(path) for path in linux]
    assert sorted(linux) == linux and sorted(windows) != windows
    with mock.patch.object(glob, "glob", return_value=windows[::-1]), mock.patch.object(os, "sep", "\\"):
        assert dp.Source("data/*/*.binpack").paths() == windows


def test_a_folder_stands_for_the_files_in_it(tmp_path, command):
    (folder := tmp_path / "data [1]").mkdir()
    with pytest.raises(dp.DataError, match=r"data \[1\]: the folder has no data"):
        dp.read(folder)
    for name in ("b.binpack", "a.binpack", ".hidden.binpack"):
        (folder / name).write_bytes(b"")
    (folder / "inner.binpack").mkdir()
    assert command("check", "--seal", folder)[0] == 0
    assert dp.Source(folder).paths() == [str(folder / "a.binpack"), str(folder / "b.binpack")]


@pytest.mark.parametrize(
    ("path", "wanted"),
    [
        ("https://me:p@ss?#word@host:8/a.bin?token=x#y", "https://host:8/a.bin"),
        ("s3://key:sec/ret@bucket/a.bin", "s3://bucket/a.bin"),
        ("https://host:8/a@b.bin", "https://host:8/a@b.bin"),
        ("https://host/a.bin?to=me@there", "https://host/a.bin"),
        ("hf://datasets/us/data@main/a.bin", "hf://datasets/us/data@main/a.bin"),
        ("zip://a.bin::https://me:word@host/b.zip?x", "zip://a.bin::https://host/b.zip"),
        ("data/me@home?.bin", "data/me@home?.bin"),
        ("C://data/a#1.bin", "C://data/a#1.bin"),
    ],
)
def test_a_url_is_shown_without_its_tokens(path, wanted):
    assert shown(path) == wanted


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode in a file's name")
def test_a_recipe_holds_a_name_that_is_not_utf_8(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9 100%41.plain")
    shutil.copy(Path(__file__).parent / "fixtures/three-positions.plain", path)
    stream = dp.Stream(path, stages=[{"rows": 5}, {"paths": [path]}])
    stream.save(tmp_path / "recipe.toml")
    assert 'escaped = "caf%E9%20100%2541.plain"' in (tmp_path / "recipe.toml").read_text(encoding="utf-8")
    assert dp.Stream.load(tmp_path / "recipe.toml") == stream
    assert dp.check(recipe=tmp_path / "recipe.toml", stage=2)["files"][0]["positions"] == 3


@pytest.mark.parametrize("read", [dp.read, dp.stats, lambda folder: dp.Stream(folder).open().close()])
def test_a_folders_files_of_unknown_suffix_are_counted(tmp_path, read):
    shutil.copy(Path(__file__).parent / "fixtures/three-positions.plain", tmp_path)
    dp.check(tmp_path, seal=True)
    for name in ("a.binpak", "b.dat", "c.zst", "d"):
        (tmp_path / name).write_bytes(b"data")
    with pytest.warns(dp.DataWarning, match=r"passed over 4 files with an unknown suffix \(a.binpak, b.dat, c") as seen:
        read(tmp_path)
    assert len(seen) == 1
