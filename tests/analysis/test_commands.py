import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import datapipe as dp
from datapipe import analysis
from datapipe.analysis import AuditModel, ClusterModel, SurvivalModel
from datapipe.analysis.model import read_model
from tests.platforms import ESCAPE, needs

ROOT = Path(__file__).parents[2]
COMMANDS = [("clusters", "-k", 4), ("audit",), ("survival",)]


@needs("matplotlib")
@pytest.mark.parametrize(
    ("words", "options", "model"),
    [
        (COMMANDS[0], {"k": 4}, analysis.ClusterModel),
        (COMMANDS[1], {}, analysis.AuditModel),
        (COMMANDS[2], {}, analysis.SurvivalModel),
    ],
)
def test_a_command_prints_draws_and_saves_what_its_function_gives(command, small, tmp_path, words, options, model):
    path = shutil.copy(small, tmp_path / f"$_{{${ESCAPE}.binpack")
    outputs = "--save", tmp_path / "model.json", "--plot", tmp_path / "plot.png"
    status, text, _ = command(*words, path, "--json", "--shards", 2, *outputs)
    found = getattr(analysis, words[0])(path, **options)
    assert (status, json.loads(text)) == (0, found.report)
    assert model.load(tmp_path / "model.json") == found.model
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    status, text, _ = command(*words, path, "--sample", 300 if words[0] == "survival" else 9000)
    assert (status, "a sample of" in text, ESCAPE in text) == (0, True, False)


@pytest.mark.parametrize("words", COMMANDS)
@pytest.mark.parametrize(
    "content", ["", "fen 4k3/8/8/8/8/8/8/R3K3 w - - 0 1\nmove a1a2\nscore 1\nply 0\nresult 0\ne\n"]
)
def test_too_little_data_gets_one_line_and_no_file(command, tmp_path, words, content):
    (tmp_path / "tiny.plain").write_text(content)
    status, text, error = command(*words, tmp_path / "tiny.plain", "--save", tmp_path / "model.json")
    assert (status, text) == (1, "")
    assert re.search(r"tiny\.plain: (too few rows|survival cannot apply)", error.splitlines()[-1])
    assert not (tmp_path / "model.json").exists()


def test_a_users_file_is_replaced_only_with_force_and_an_input_never(command, small, tmp_path):
    (tmp_path / "mine.json").write_text("mine")
    words = "clusters", small, "-k", 2, "--save"
    assert command(*words, tmp_path / "mine.json")[0] == 1
    assert (tmp_path / "mine.json").read_text() == "mine"
    assert command(*words, tmp_path / "mine.json", "--force")[0] == 0
    assert command(*words, small, "--force")[0] == 2
    assert command(*words, tmp_path / "no/folder.json")[0] == 1


@pytest.mark.parametrize(
    "wrong",
    [("-k", 5000), ("--shards", 999), ("--sample", 10**9), ("--seed", -1), ("--plot", "a.txt")],
)
def test_wrong_options_are_refused_before_any_file_is_read(command, wrong):
    assert command("clusters", "missing.binpack", "-k", 2, *wrong)[0] == 2


def test_a_pipe_can_be_analysed_without_torch_ray_matplotlib_or_the_oracles(small):
    hidden = ["torch", "ray", "matplotlib", "sklearn", "xgboost", "statsmodels"]
    code = f"import sys; sys.modules.update(dict.fromkeys({hidden})); from datapipe.cli.main import main; main()"
    words = [sys.executable, "-c", code, "audit", "-", "--from", "binpack", "--json", "--shards", "2"]
    done = subprocess.run(words, input=small.read_bytes(), capture_output=True, check=True, cwd=ROOT)
    assert json.loads(done.stdout)["files"][0]["path"] == "standard input"


@pytest.mark.parametrize("words", COMMANDS)
def test_a_report_ends_with_the_lines_of_a_recipe_that_uses_its_model(command, small, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    text = command(*words, small, "--save", "it's {é}.json")[1]
    lines = text.rpartition("\n\n")[2]
    Path("recipe.toml").write_text(f"sources = [{json.dumps(str(small))}]\n{lines}", encoding="utf-8")
    stream, model = (
        dp.Stream.load("recipe.toml"),
        read_model("it's {é}.json", [AuditModel, ClusterModel, SurvivalModel]),
    )
    assert model.kind == words[0]
    if words[0] == "audit":
        assert stream.skip == dp.Skip(rules={"audit": model})
    else:
        assert stream.match == dp.Match(key=model, target="uniform")


@pytest.mark.parametrize("words", COMMANDS)
def test_an_analysis_of_a_folder_uses_only_what_where_keeps(command, small, words):
    positions = dp.Positions.concatenate(dp.read(small))
    everything, late = (
        json.loads(command(*words, small.parent, "--json", "--shards", 2, *where)[1])
        for where in ([], ["--where", "ply >= 30"])
    )
    assert late["read"] == len(positions) and 0 < late["used"] < everything["used"]
    if words[0] == "clusters":
        assert late["used"] == np.count_nonzero(positions.ply >= 30)
    if words[0] == "survival":  # The games are still seen whole.
        assert late["games"] == everything["games"]
    for cited in late.get("positions") or [entry["typical"] for entry in late.get("clusters", [])]:
        position = positions[cited["position"]]
        assert (position.fens(), position.ply[0] >= 30) == ([cited["fen"]], True)


def test_an_engine_confirms_right_labels_but_no_negated_ones(command, reference, stockfish, tmp_path):
    positions = dp.Positions.concatenate(dp.read(reference))[:40_000]
    negated = np.flatnonzero((np.abs(positions.score) > 2500) & (np.abs(positions.score) < 30_000))[::100][:3]
    scores = positions.score
    scores[negated] *= -1
    dp.write(tmp_path / "some.binpack", positions.replace(score=scores))
    words = "audit", tmp_path / "some.binpack", "--uci", stockfish, "--depth", 12
    listed = json.loads(command(*words, "--json")[1])["positions"]
    assert [entry["confirmed"] for entry in listed] == [entry["position"] not in negated for entry in listed]
    assert "confirms 8 of these 10 labels" in " ".join(command(*words)[1].split())
