"""native/datapipe.rs, with the manual's lines and its recipe."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import datapipe as dp
from tests.platforms import needs_signals
from tests.test_docs import ROOT, blocks

pytestmark = needs_signals


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has the trainer, the manual's files, and a `datapipe` that notes the number of its process."""
    if not shutil.which("rustc"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs rustc")
    folder = tmp_path_factory.mktemp("bullet")
    for source in (ROOT / "native/datapipe.rs", Path(__file__).with_name("bullet_trainer.rs")):
        shutil.copy(source, folder)
    (folder / "manual.rs").write_text(blocks("docs/bullet.md", "rust")[0][1])
    subprocess.run(["rustc", "--edition=2021", "-Dwarnings", "bullet_trainer.rs"], cwd=folder, check=True)
    for name, (_, text) in zip(("recipe.toml", "filter.toml"), blocks("docs/bullet.md", "toml"), strict=True):
        (folder / name).write_text(text)
    (folder / "data").mkdir()
    dp.write(folder / "data/games.vf", next(dp.read(dp.sample_path()))[:60_000])
    (folder / "datapipe").write_text(f'#!/bin/sh\necho $$ >pid\nexec "{sys.executable}" -m datapipe "$@"\n')
    (folder / "datapipe").chmod(0o755)
    return folder


def start(folder, *arguments):
    environment = os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    line = [folder / "bullet_trainer", *map(str, arguments)]
    return subprocess.Popen(line, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def train(folder, *arguments):
    output, errors = (trainer := start(folder, *arguments)).communicate()
    return trainer.returncode, output, errors.decode()


def test_it_hands_over_the_recipes_rows_from_the_skipped_count_on_and_ends_the_pipe(folder):
    with dp.Stream.load(folder / "recipe.toml").open(epochs=4) as batches:
        dp.write(folder / "expected.bullet", (batch.positions for batch in batches))
    expected = (folder / "expected.bullet").read_bytes()
    assert train(folder, "recipe.toml", 0, 50_000, "--states", "run.states")[:2] == (0, expected[: 32 * 50_000])
    with pytest.raises(ProcessLookupError):
        os.kill(int((folder / "pid").read_text()), 0)
    status, output, errors = train(folder, "recipe.toml", 40_001, 10**9, "--states", "run.states", "--epochs", 4)
    assert (status, output) == (0, expected[32 * 40_001 :]) and "rows a second" in errors


def test_training_stops_with_the_pipes_message(folder):
    (folder / "cut.vf").write_bytes((folder / "data/games.vf").read_bytes()[:-3])
    (folder / "cut.toml").write_text('sources = ["cut.vf"]')
    status, _, errors = train(folder, "cut.toml", 0, 10**9)
    assert status == 101 and "cut.vf: offset" in errors.partition("datapipe pipe failed")[2]
    status, _, errors = train(folder, "recipe.toml", 0, 1, "--program", "missing")
    assert status == 101 and 'cannot start "missing"' in errors


def test_a_pipe_that_is_passing_over_rows_ends_when_its_reader_has_gone(folder):
    line = [sys.executable, "-m", "datapipe", "pipe", "--recipe", folder / "recipe.toml", "--to=bullet"]
    with subprocess.Popen([*line, f"--start-row={10**15}"], stdout=subprocess.PIPE, cwd=ROOT) as process:
        process.stdout.close()
    assert process.returncode == 0
