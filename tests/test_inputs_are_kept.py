"""No command or function replaces what it reads, even with --force, and an empty output replaces no positions."""

import os
import shutil
from pathlib import Path

import pytest

import datapipe as dp
from datapipe.cli.main import main
from tests.games import entries_of, random_game, write_plain
from tests.platforms import needs

GAMES = [entry for seed in range(12) for entry in random_game(seed, plies=40)]
RECIPE = """
[[sources]]
path = "games.plain"
[match]
target = { file = "target.plain" }
"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused(command, line):
    before = contents(Path.cwd())
    status, _, error = command(*line.split(), "--force")
    assert (status in (1, 2), "is also an input" in error) == (True, True), error
    assert contents(Path.cwd()) == before


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    for name in ("games.plain", "target.plain", "data/games.png"):
        write_plain(tmp_path / name, GAMES)
    (tmp_path / "recipe.toml").write_text(RECIPE)
    (tmp_path / "filter.toml").write_text("min_ply = 3\n")
    dp.check("games.plain", seal=True)
    return tmp_path


@pytest.mark.parametrize(
    "line",
    [
        "convert games.plain ./games.plain",
        "convert games.plain games.plain.seal --to plain",
        "convert games.plain out.plain --holdout 0.5 --holdout-out games.plain",
        "convert games.plain target.plain --match target.plain",
        "convert games.plain filter.toml --to plain --skip viriformat=filter.toml",
        "convert --recipe recipe.toml recipe.toml --to plain",
        "convert --recipe recipe.toml target.plain",
        "check games.plain --salvage games.plain",
        "check --recipe recipe.toml --salvage recipe.toml --to plain",
        "relabel --recipe recipe.toml recipe.toml --to plain --uci engine",
        "audit games.plain --save games.plain",
        "survival --recipe recipe.toml --save recipe.toml",
        *(
            pytest.param(f"{name} data --from plain --plot data/games.png", marks=needs("matplotlib"))
            for name in ("stats", "bench", "clusters -k 2")
        ),
    ],
)
def test_a_command_on_data_refuses_to_replace_an_input(folder, command, line):
    assert_refused(command, line)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    pytest.importorskip("torch")
    run = tmp_path_factory.mktemp("trained") / "run"
    assert main(["train", str(dp.sample_path()), "--out", str(run), "--steps=2", "--hidden=16", "--threads=1"]) == 0
    return run


@pytest.mark.parametrize(
    "line",
    [
        "export run run/checkpoint.safetensors",
        "merge run run --out run/checkpoint.safetensors",
        "merge run run --out merged.safetensors --export run/checkpoint.safetensors",
        "play run run --games 2 --pgn run/network.bin",
        "play run/network.bin run/network.bin --games 2 --pgn run/network.json",
        "play run run --games 2 --openings games.plain --out games.plain",
        "relabel games.plain run/network.bin --network run",
        "train --recipe run/recipe.toml --out run --steps 2 --seed 1",
        "train games.plain --init run --out run --steps 2 --match none",
    ],
)
def test_a_command_on_networks_refuses_to_replace_an_input(trained, folder, command, line):
    shutil.copytree(trained, folder / "run")
    assert_refused(command, line)


def test_functions_refuse_to_replace_an_input(trained, folder):
    from datapipe.training import export_network

    before = contents(shutil.copytree(trained, folder / "run").parent)
    with pytest.raises(ValueError, match="is also an input"):
        export_network("run", "run/checkpoint.safetensors")
    with pytest.raises(ValueError, match="is also an input"):
        dp.Stream("games.plain").save("games.plain")
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["only.binpack", "only.csv.zst"])
def test_a_spent_iterator_does_not_empty_a_file(folder, name):
    blocks = dp.read("games.plain")
    dp.write(name, blocks)
    with pytest.raises(dp.DataError, match=f"{name}: is kept.*force=True"):
        dp.write(name, blocks)
    assert entries_of(dp.read(name)) == GAMES
    assert not [name for name in os.listdir() if name.endswith(".partial")]
    assert dp.write(name, blocks, force=True)["positions"] == 0
    assert dp.write(name, blocks)["positions"] == 0  # Now there is nothing to lose.
