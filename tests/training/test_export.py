"""Exported networks: their layout, their integer evaluation in Python and in C, and the tutorial."""

import json
import math
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import chess
import numba
import numpy as np
import pytest
import torch

import datapipe as dp
from datapipe.errors import DataError, RunError
from datapipe.training import Loss, Network, Plan, Quantisation, export_network, load_network, train
from datapipe.training.model.trained import load_trained
from tests.integrations.test_pipe import compiled
from tests.test_docs import blocks
from tests.training.common import LAYOUT, small_stream

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"
UNMIRRORED = [(square * 7) % 3 for square in range(64)]
NETWORKS = {
    "simple": ("Chess768", {"buckets": 1}, {}),
    "mirrored": (dp.KingBuckets(LAYOUT), {"factoriser": True}, {}),
    "unmirrored": (dp.KingBuckets(UNMIRRORED), {"buckets": 3}, {"qa": 511, "qb": 100}),
    "dense": (dp.KingBuckets(LAYOUT), {"buckets": 2, "factoriser": True, "dense": (8, 5)}, {}),
    "stockfish": ("HalfKAv2_hm+PP_3Wide", {"hidden": 16, "factoriser": True}, {}),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, (features, options, scales) in NETWORKS.items():
        model, plan = Network(features, **{"hidden": 32} | options), Plan(steps=150, report_every=150, holdout_rows=512)
        given = {"loss": Loss(scale=361.5 if scales else 400), "quantisation": Quantisation(**scales)}
        stream = small_stream(dp.sample_path(), features=features, batch_size=512)
        train(stream, folder / name, model=model, plan=plan, **given)
    return folder


@pytest.fixture(scope="module")
def unseen(reference):
    """Not from the games that an export is fitted to."""
    return next(dp.read(reference))[:60_000:100]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compiled("C99", ROOT / "native/evaluate.c", tmp_path_factory.mktemp("c"))


def in_c(program, network, fens):
    return subprocess.run([program, network], input="\n".join(fens), capture_output=True, text=True)


def engine_evaluation(data, hidden, buckets, board, layout=(0,) * 64):
    """From the manual's table and formula, with python-chess for the board."""
    inputs = 768 * (max(layout) + 1)
    numbers = np.frombuffer(data, "<i2").astype(np.int64)
    sizes = [inputs * hidden, hidden, buckets * 2 * hidden, buckets]
    rows, bias, weights, offsets, padding = np.split(numbers, np.cumsum(sizes))
    assert len(data) % 64 == 0 and len(padding) < 32 and not padding.any()
    accumulators = []
    for colour in (board.turn, not board.turn):
        flip = (0 if colour else 56) ^ (7 if len(layout) == 32 and chess.square_file(board.king(colour)) > 3 else 0)
        king = board.king(colour) ^ flip
        first = 768 * layout[king if len(layout) == 64 else 4 * chess.square_rank(king) + chess.square_file(king)]
        active = [
            first + 384 * (piece.color != colour) + 64 * (piece.piece_type - 1) + (square ^ flip)
            for square, piece in board.piece_map().items()
        ]
        accumulators.append(bias + rows.reshape(inputs, hidden)[active].sum(0))
    bucket = (len(board.piece_map()) - 2) // math.ceil(32 / buckets)
    assert np.abs(weights).max() <= 127
    total = np.concatenate(accumulators).clip(0, 255) ** 2 @ weights.reshape(buckets, -1)[bucket]
    return int((int(total / 255) + offsets[bucket]) * 400 / (255 * 64))


@pytest.mark.parametrize(("name", "buckets", "layout"), [("simple", 1, (0,) * 64), ("mirrored", 8, LAYOUT)])
def test_the_file_has_bullets_layout(runs, unseen, name, buckets, layout):
    data, some = (runs / name / "network.bin").read_bytes(), unseen[::6]
    expected = [engine_evaluation(data, 32, buckets, board, layout) for board in some.boards()]
    assert load_network(runs / name).evaluate(some).tolist() == expected


@pytest.mark.parametrize("name", NETWORKS)
def test_integer_scores_are_within_a_few_centipawns_of_the_float_networks(runs, unseen, name):
    exact = load_trained(runs / name).evaluate(unseen)
    centipawns = np.abs(load_network(runs / name).evaluate(unseen) - exact) / 2.08
    assert exact.std() > 150
    assert centipawns.mean() < 3
    assert centipawns.max() < 15


@pytest.mark.parametrize("name", list(NETWORKS)[:-1])
def test_c_gives_our_integer_scores_exactly(runs, unseen, program, name):
    done = in_c(program, runs / name / "network.bin", unseen.fens())
    assert list(map(int, done.stdout.split())) == load_network(runs / name).evaluate(unseen).tolist(), done.stderr


def test_the_header_is_also_cpp_and_goes_with_the_pipes(tmp_path):
    if not shutil.which("c++"):
        pytest.skip("needs a compiler for C++")
    (tmp_path / "both.cpp").write_text('#include "datapipe.h"\n#include "datapipe_network.h"\n')
    flags = ["-std=c++11", "-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
    subprocess.run(["c++", *flags, "-I", ROOT / "native", tmp_path / "both.cpp"], check=True)


@pytest.mark.parametrize(
    ("old", "new", "ours", "in_header"),
    [
        ('"version": 1', '"version": 2', "needs a later datapipe", "later version"),
        ('"hidden": 32', '"hidden": 33', "but net.json describes", "size is not"),
        ('"hidden": 32', '"hidden": 99999', "hidden must be from", "damaged"),
        ('"qa": 255', '"qa": 0', "qa must be from", "damaged"),
        ('"dense": []', '"dense": [', "not a usable description", "damaged"),
        ('"format"', '"form"', 'lacks "format"', "not one of a datapipe network"),
    ],
)
def test_a_wrong_description_is_refused_in_both_languages(runs, program, tmp_path, old, new, ours, in_header):
    shutil.copy(runs / "mirrored/network.bin", tmp_path / "net.bin")
    (tmp_path / "net.json").write_text((runs / "mirrored/network.json").read_text().replace(old, new))
    with pytest.raises(DataError, match=ours):
        load_network(tmp_path / "net.bin")
    done = in_c(program, tmp_path / "net.bin", [])
    assert (done.returncode, in_header in done.stderr) == (1, True)


def test_a_description_saved_by_an_editor_is_read_and_a_damaged_network_is_not(runs, program, positions, tmp_path):
    data, some = bytearray((runs / "dense/network.bin").read_bytes()), positions[:20]
    (tmp_path / "net.bin").write_bytes(data)
    text = json.dumps(json.loads((runs / "dense/network.json").read_text()), indent="\t", sort_keys=True)
    (tmp_path / "net.json").write_text(text, "utf-8-sig", newline="\r\n")
    expected = load_network(runs / "dense").evaluate(some).tolist()
    assert load_network(tmp_path / "net.bin").evaluate(some).tolist() == expected
    assert list(map(int, in_c(program, tmp_path / "net.bin", some.fens()).stdout.split())) == expected
    data[1000] ^= 1
    (tmp_path / "net.bin").write_bytes(data)
    with pytest.raises(DataError, match="checksum"):
        load_network(tmp_path / "net.bin")


def test_c_refuses_other_inputs_and_bad_fens(runs, program):
    assert "only Chess768 and king buckets" in in_c(program, runs / "stockfish/network.bin", []).stderr
    for fen in ("4k3/8/8/8/8/8/8/8 w", "4k3/8/8/8/8/8/8/4K4 w", "4k3/8/8/8/8/8/8/4K3/8 w", "4k3/8/8/8/8/8/8/4K3", "x"):
        assert "line 1 is not a FEN" in in_c(program, runs / "simple/network.bin", [fen]).stderr


def test_stored_networks_of_every_version_open(positions):
    old, some = FIXTURES / "run-a42d667/network.bin", positions[:4000:100]  # It has no description.
    expected = [engine_evaluation(old.read_bytes(), 4, 2, board) for board in some.boards()]
    assert load_network(old).evaluate(some).tolist() == expected
    described = FIXTURES / "network-v1.bin"
    expected = [engine_evaluation(described.read_bytes(), 2, 3, board, [0, 1] * 16) for board in some.boards()]
    assert load_network(described).evaluate(some).tolist() == expected


@pytest.mark.parametrize(("hidden", "buckets"), [(128, 8), (129, 5), (128, 1), (1024, 8), (16, 32)])
def test_without_a_description_the_size_tells_the_shape(tmp_path, hidden, buckets):
    data = np.ones(769 * hidden + buckets * (2 * hidden + 1), "<i2").tobytes()
    (tmp_path / "old.bin").write_bytes(data + bytes(-len(data) % 64))
    description = load_network(tmp_path / "old.bin").description
    assert (description.hidden, description.buckets) == (hidden, buckets)


def test_the_command_exports_with_other_scales_and_never_wraps_a_weight(runs, command, tmp_path):
    export = ("export", runs / "mirrored", tmp_path / "net.bin")
    assert command(*export)[0] == 0
    assert (tmp_path / "net.bin").read_bytes() == (runs / "mirrored/network.bin").read_bytes()
    assert "--force replaces it" in command(*export)[2]
    assert command(*export, "--force", "--qa=181", "--qb=128")[0] == 0
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert json.loads(before[tmp_path / "net.json"])["parts"][-1]["multiplier"] == 181 * 128
    status, _, err = command(*export, "--force", "--qb=32767")
    assert (status, "does not fit int16" in err) == (1, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert command("export", runs / "mirrored", tmp_path / "net.json", "--force")[0] == 2


def test_a_weight_that_does_not_fit_is_an_error_and_the_checkpoint_is_kept(tmp_path):
    model = Network(hidden=2)
    with torch.no_grad():
        model.transformer.weight[0, 0] = 130  # A pawn on the first rank, so no accumulator shows it.
    with pytest.raises(RunError, match=r"transformer\.weight holds 130, and 255 times that does not fit int16"):
        train(small_stream(), tmp_path, model=model, plan=Plan(steps=1, holdout_rows=1))
    assert not list(tmp_path.glob("*network*"))
    export_network(tmp_path, tmp_path / "net.bin", quantisation=Quantisation(qa=127))
    assert load_network(tmp_path / "net.bin").feature_weights[0, 0] == pytest.approx(130 * 127, abs=1)


@numba.njit
def colour_seen_from(position, white, out):
    out[0] = int(white)
    return 1


def test_a_network_on_a_users_own_features_is_exported_and_needs_them_to_be_read(tmp_path, positions):
    features = ["Chess768", dp.FeatureSet(colour_seen_from, inputs=2, width=1)]
    train(small_stream(features=features), tmp_path, model=Network(features, hidden=4), plan=Plan(steps=5))
    with pytest.raises(DataError, match="give them as features="):
        load_network(tmp_path)
    scores = (load(tmp_path, features).evaluate(positions[:500]) for load in (load_network, load_trained))
    np.testing.assert_allclose(*scores, atol=10)


def test_reading_a_network_does_not_load_pytorch():
    code = "import sys; from datapipe.training import load_network; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_tutorial_goes_from_the_sample_to_scores_in_c(tmp_path, monkeypatch, command, program):
    """`program` makes sure of a compiler."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "native", "native")
    shutil.copytree(dp.sample_path().parent, "data_samples")
    ((_, layout),) = blocks("docs/tutorial.md", "rust")
    Path("buckets.rs").write_text(layout)
    printed = {}
    for _, block in blocks("docs/tutorial.md", "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            if line.startswith("datapipe "):
                status, printed[line.split()[1]], err = command(*shlex.split(line)[1:])
                assert status == 0, err
            else:
                printed["shell"] = subprocess.run(
                    line, shell=True, check=True, stdout=subprocess.PIPE, text=True
                ).stdout
    assert load_network("engine.bin").description.king_buckets.buckets == 4
    assert int(printed["shell"]) == int(printed["evaluate"]) > 300  # The mover is a queen up.
    first, grown = (json.loads(Path(run, "metrics.jsonl").read_text().splitlines()[-1]) for run in ("first", "grown"))
    assert grown["holdout_loss"] < first["holdout_loss"]
    assert re.search(r"holdout loss +0\.0", printed["train"])
