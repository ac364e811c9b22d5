"""`datapipe evaluate`, against PyTorch's network and loss."""

import json

import numpy as np
import pytest
import torch

import datapipe as dp
from datapipe.training import Loss, Network, Plan, train
from datapipe.training.model.tensors import tensors_of
from tests.play.networks import material_network


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    path = tmp_path_factory.mktemp("games") / "games.binpack"
    dp.write(path, next(dp.read(dp.sample_path()))[:20_000])
    return path


@pytest.fixture
def evaluate(command):
    def run(*arguments):
        status, out, error = command("evaluate", *arguments, "--json")
        assert status == 0, error
        return json.loads(out)

    return run


def test_a_checkpoint_and_its_export_have_pytorchs_loss_on_one_scale(games, evaluate, tmp_path):
    model, stream = Network(hidden=16), dp.Stream(games, batch_size=256, features="Chess768", match=None, holdout=0.2)
    train(stream, tmp_path, model=model, loss=Loss(scale=300, wdl=0.5), plan=Plan(steps=30, report_every=30))
    with dp.Stream(games, batch_size=20_000, features="Chess768", skip=None, match=None).open(epochs=1) as batches:
        batch = tensors_of(next(batches))
    with torch.no_grad():
        losses, pieces = Loss()(model(batch) * 300 / 400, batch).numpy(), batch.piece_count.numpy()

    report = evaluate(tmp_path / "checkpoint.safetensors", games)
    assert (report["positions"], report["loss"]) == (20_000, pytest.approx(losses.mean(), rel=1e-4))
    assert [tuple(line.values()) for line in report["by_piece_count"]] == [
        (count, (pieces == count).sum(), pytest.approx(losses[pieces == count].mean(), rel=1e-3))
        for count in np.unique(pieces)
    ]
    assert evaluate(tmp_path, games) == report
    assert evaluate(tmp_path / "network.bin", games)["loss"] == pytest.approx(report["loss"], rel=0.01)


def test_where_and_a_recipe_choose_the_positions(games, evaluate, tmp_path):
    network = material_network(tmp_path / "network.bin")
    (line,) = (line for line in evaluate(network, games)["by_piece_count"] if line["piece_count"] == 10)
    dp.Stream(games, skip=None, match=None, where="piece_count == 10").save(tmp_path / "recipe.toml")
    for options in ([games, "--where", "piece_count == 10"], ["--recipe", tmp_path / "recipe.toml"]):
        assert evaluate(network, *options)["by_piece_count"] == [pytest.approx(line)]


def test_the_function_returns_the_commands_report_and_prints_nothing(games, evaluate, tmp_path, capsys):
    network, counts = material_network(tmp_path / "network.bin"), []
    report = dp.evaluate(network, games, skip="capture", wdl=0.5, progress=counts.append)
    assert (capsys.readouterr().out, sum(counts)) == ("", report["positions"])
    assert report == evaluate(network, games, "--skip", "capture", "--wdl", 0.5)


def test_a_fen_gets_its_score_for_the_mover(evaluate, command, tmp_path):
    network = material_network(tmp_path / "network.bin")
    expected = int((127**2 - 100**2) * 127 // 255 * 400 / (255 * 64))
    assert evaluate(network, "--fen", "4k3/8/8/8/8/8/8/3QK3 w - - 0 1")["score"] == expected
    assert command("evaluate", network, "--fen", "4k3/8/8/8/8/8/8/3QK3 b - -")[1] == f"{-expected}\n"
    assert command("evaluate", network, "--fen", "no board")[0] == 1
    assert command("evaluate", network)[0] == 2


def test_positions_without_labels_are_counted_and_not_averaged(evaluate, command, tmp_path):
    network, fen = material_network(tmp_path / "network.bin"), "4k3/8/8/8/8/8/8/4K3 w - - 0 1"
    (tmp_path / "bare.epd").write_text(f"{fen}\n")
    (tmp_path / "won.epd").write_text(f"{fen} [1.0]\n")
    report = evaluate(network, tmp_path / "bare.epd", tmp_path / "won.epd")
    assert (report["loss"], report["positions"], report["unlabelled"]) == (0.25, 1, 1)
    status, _, error = command("evaluate", network, tmp_path / "bare.epd")
    assert status == 1 and "bare.epd: no position has a score or a result" in error
