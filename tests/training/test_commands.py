import json
import re
import socket
import subprocess
import sys

import numpy as np
import pytest

import datapipe as dp
from datapipe.sample import sample_path
from datapipe.training.model.checkpoint import load_checkpoint
from datapipe.training.model.trained import load_trained
from tests.platforms import needs
from tests.training.common import small_stream

SMALL = ("--hidden=8", "--batch-size=256", "--match=none")


@pytest.fixture
def trained(command, tmp_path):
    def run(name, *arguments):
        status, out, err = command("train", *arguments, "--out", tmp_path / name, "--json")
        assert status == 0, err
        return json.loads(out)

    return run


def test_training_needs_no_option_and_leaves_its_files(trained, tmp_path, plot):
    report = trained("run", sample_path(), "--steps=30")
    assert report["holdout_loss"] < 0.6 * report["first_holdout_loss"]
    names = {path.name for path in (tmp_path / "run").iterdir()}
    assert names == {
        "checkpoint.safetensors",
        "best.safetensors",
        "metrics.jsonl",
        "loss.png",
        "network.bin",
        "network.json",
        "recipe.toml",
    }
    lines = [json.loads(line) for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    assert [line["step"] for line in lines] == [0, 10, 20, 30]
    assert lines[-1]["holdout_loss"] == report["holdout_loss"]


@pytest.mark.filterwarnings("default::datapipe.errors.DataWarning")
@pytest.mark.parametrize("label", [' c9 "{result}";', " ce {score};"])
def test_results_alone_or_scores_alone_are_enough(trained, tmp_path, label):
    block = next(dp.read(sample_path()))[:40000:10]
    results = np.array(["0-1", "1/2-1/2", "1-0"])
    lines = (
        fen.rsplit(" ", 2)[0] + label.format(result=results[1 + (result if " w " in fen else -result)], score=score)
        for fen, score, result in zip(block.fens(), block.score.astype(int), block.result.astype(int), strict=True)
    )
    (tmp_path / "a.epd").write_text("\n".join(lines))
    report = trained("run", tmp_path / "a.epd", "--steps=30", "--hidden=16")
    assert report["holdout_loss"] < report["first_holdout_loss"]


@pytest.mark.filterwarnings("default::datapipe.errors.DataWarning")
def test_data_without_labels_is_refused_and_a_single_game_is_not(command, tmp_path):
    block = next(dp.read(sample_path()))[:60]
    (tmp_path / "bare.epd").write_text("\n".join(block.fens()))
    status, _, err = command("train", tmp_path / "bare.epd", "--out", tmp_path / "run")
    assert (status, "neither scores nor results" in err) == (1, True)
    dp.write(tmp_path / "game.plain", [block])
    status, _, err = command("train", tmp_path / "game.plain", "--out", tmp_path / "run", "--steps=2")
    assert (status, "measured on training positions" in err, "too few to match" in err) == (0, True, True)


def test_a_run_is_neither_replaced_nor_resumed_with_other_options_unasked(command, trained, tmp_path, clients):
    trained("run", clients[0], "--steps=10", *SMALL)
    before = (tmp_path / "run/checkpoint.safetensors").read_bytes()
    for options, message in (
        ((), "--force replaces it"),
        (("--resume", "--hidden=9"), "--hidden was 8, not 9"),
        (("--resume", "--buckets=1"), "--buckets was 8, not 1"),
        (("--resume", "--dense=4,2"), "--dense was none, not 4,2"),
        (("--resume", "--features=HalfKAv2_hm", "--factoriser"), "not HalfKAv2_hm; its --factoriser was off, not on"),
        (("--resume", "--king-buckets", "0 " * 32), "--king-buckets was Chess768, not KingBuckets(0,0,"),
        (("--resume", "--wdl=0:1"), "--wdl was 0.25, not 0.0:1.0"),
        (("--resume", "--learning-rate=0.1"), "--learning-rate was 0.004, not 0.1"),
        (("--resume", "--workers=2"), "(--topology or --federated) was one machine"),
        (("--resume", "--seed=3"), "seed was 0 and is 3"),
    ):
        status, _, err = command("train", clients[0], "--out", tmp_path / "run", *SMALL, *options)
        assert (status > 0, message in err) == (True, True)
    assert trained("run", clients[0], "--resume", *SMALL)["steps"] == 10
    assert (tmp_path / "run/checkpoint.safetensors").read_bytes() == before
    assert trained("run", clients[0], "--steps=1", "--force", "--features=HalfKAv2_hm", *SMALL)["steps"] == 1


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--quorum=2"], 2, "--quorum needs --federated"),
        (["--federated", "--workers=2"], 2, "--workers does not go with --federated"),
        (["--federated", "--quorum=2"], 2, "too few for its quorum"),
        (["--federated", "--node", "z.binpack", "box"], 2, "not one of the sources"),
        (["--topology=allreduce", "--groups=2"], 2, "has one group"),
        (["--features=HalfKP"], 2, "HalfKP"),
        (["--engine=local", "--address=127.0.0.1:1"], 2, "needs the ray engine"),
        (["--factoriser"], 2, "a factoriser needs king buckets"),
        (["--dense=8,0"], 2, "at least 1"),
        (["--wdl=0.1:2"], 2, "wdl must be from 0 to 1"),
        (["--wdl=0:0.5:1"], 2, "a first and a last"),
        (["--qa=40000"], 2, "qa must be from 1 to 32767"),
        (["--validation", "absent.binpack"], 1, "absent.binpack"),
        (["--resume"], 1, "No such file"),
        (["--learning-rate=1000", "--weight-decay=1000", "--steps=20"], 1, "diverged"),
    ],
)
def test_mistakes_get_a_message(command, tmp_path, clients, options, status, message):
    result = command("train", clients[0], "--out", tmp_path, *SMALL, *options)
    assert (result[0], message in result[2]) == (status, True)


def test_piped_output_has_a_line_for_each_report_and_the_validation_loss_is_that_of_all_its_positions(
    command, tmp_path, clients, positions
):
    some = positions[-3000:]
    dp.write(tmp_path / "common.bin", [some])
    options = ("--steps=20", "--wdl=1:0.5", "--scale=300", "--validation", tmp_path / "common.bin", "--where=ply > 40")
    status, out, err = command("train", clients[0], "--out", tmp_path / "run", *SMALL, *options)
    lines = re.findall(r"^step (\d+)/20 .*holdout loss 0.*validation loss (\S+)", err, re.MULTILINE)
    assert (status, [step for step, _ in lines]) == (0, ["0", "10", "20"])
    assert "does not compare across recipes" in out and "does not compare across recipes" in err
    chance, by_score = (
        1 / (1 + np.exp(-score.astype(float) / 300))
        for score in (load_trained(tmp_path / "run").evaluate(some), some.score)
    )
    expected = np.mean((chance - (by_score + (some.result + 1) / 2) / 2) ** 2)
    assert float(lines[-1][1]) == pytest.approx(expected, abs=1e-6)
    assert dp.Stream.load(tmp_path / "run/recipe.toml").where == "ply > 40"


@pytest.mark.filterwarnings("default::datapipe.errors.DataWarning")
def test_a_recipe_gets_no_defaults_and_is_not_overwritten_in_the_runs_folder(command, trained, tmp_path, clients):
    recipe = tmp_path / "run/recipe.toml"
    text = f"# Mine.\nversion = 1\nbatch_size = 300\nperspective = 'mover'\n[[sources]]\npath = '{clients[0]}'\n"
    recipe.parent.mkdir()
    recipe.write_text(text)
    assert "recipe.toml exists" in command("train", "--recipe", recipe, "--out", recipe.parent, "--seed=1")[2]
    report = trained("run", "--recipe", recipe, "--steps=2", "--hidden=2")
    assert (report["positions"], report["holdout_rows"], recipe.read_text()) == (600, 0, text)
    assert load_checkpoint(recipe.parent).features == dp.Stream(clients[0]).features == "HalfKAv2_hm"


@pytest.mark.filterwarnings("default::datapipe.errors.DataWarning")
def test_a_run_ends_with_its_recipes_last_stage(trained, tmp_path, clients):
    stages = [{"rows": 512}, {"rows": 300, "where": "ply > 40"}]
    small_stream(clients[0], stages=stages, holdout=0.1).save(tmp_path / "stages.toml")
    for name, options in {"whole": [], "longer": ["--steps=50"]}.items():
        report = trained(name, "--recipe", tmp_path / "stages.toml", "--hidden=2", *options)
        assert (report["steps"], report["positions"], "network" in report["files"]) == (4, 812, True)


@needs("ray")
def test_an_address_where_nothing_listens_is_refused_at_once(tmp_path, clients):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"--address=127.0.0.1:{unheard.getsockname()[1]}"
        arguments = [sys.executable, "-m", "datapipe", "train", clients[0], "--out", tmp_path, address]
        done = subprocess.run(arguments, capture_output=True, text=True)
    assert (done.returncode, "no Ray cluster answers" in done.stderr) == (1, True)


def test_merge_weighs_models_and_moments_by_positions_and_can_be_trained_on(command, trained, tmp_path, clients):
    trained("a", clients[0], "--steps=10", *SMALL)
    trained("b", clients[1], "--steps=30", *SMALL)
    merging = ("merge", tmp_path / "a", tmp_path / "b/checkpoint.safetensors", "--out", tmp_path / "merged")
    assert command(*merging, "--export", tmp_path / "merged.bin")[0] == 0
    a, b, merged = (load_checkpoint(tmp_path / name).snapshot for name in ("a", "b", "merged"))
    for name, array in merged.arrays().items():
        expected = 0.25 * a.arrays()[name].astype(float) + 0.75 * b.arrays()[name].astype(float)
        np.testing.assert_allclose(array, expected, rtol=1e-6, atol=1e-30)
    assert (tmp_path / "merged.bin").stat().st_size == (tmp_path / "a/network.bin").stat().st_size
    assert "--force" in command(*merging)[2]
    assert trained("c", clients[2], "--steps=5", "--init", tmp_path / "merged", *SMALL)["positions"] == 45 * 256


@pytest.mark.parametrize(("option", "message"), [("--hidden=4", "not float32"), ("--features=HalfKAv2_hm", "features")])
def test_merge_refuses_other_shapes_and_features(command, trained, tmp_path, clients, option, message):
    trained("a", clients[0], "--steps=1", *SMALL)
    trained("b", clients[0], "--steps=1", *SMALL, option)
    status, _, err = command("merge", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "merged")
    assert (status, message in err, (tmp_path / "merged").exists()) == (1, True, False)
