import copy
import math

import chess
import numpy as np
import pytest
import torch

from datapipe.training import Loss, Network, Plan, train
from datapipe.training.tensors import Tensors, tensors_of
from tests.training.common import small_stream


def first_batch(**options):
    with small_stream(**options).open(epochs=1) as batches:
        return next(batches)


@pytest.mark.parametrize("features", ["Chess768", "HalfKAv2_hm+Full_Threats"])
def test_the_cpu_kernels_equal_embedding_bag_forwards_and_backwards(features):
    batch = tensors_of(first_batch(features=features))
    kernels = Network(features, hidden=5)
    portable = copy.deepcopy(kernels).double()  # Other types take the path that a GPU takes.
    outputs = [model(batch) for model in (kernels, portable)]
    torch.testing.assert_close(outputs[0], outputs[1].float())
    for output in outputs:
        (output * torch.linspace(-1, 1, len(output))).sum().backward()
    for ours, theirs in zip(kernels.parameters(), portable.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad.float())


def test_a_batch_of_a_larger_feature_set_is_refused():
    with pytest.raises(ValueError, match="has 768 inputs, but the batch has feature"):
        Network("Chess768")(tensors_of(first_batch(features="HalfKAv2_hm")))


def test_the_loss_blends_score_and_result_and_makes_do_with_either():
    score, result = torch.tensor([[400, 400, math.nan, math.nan], [-1, math.nan, 1, math.nan]])
    output = torch.zeros(4, requires_grad=True)
    losses = Loss(wdl=0.25)(output, Tensors(*[None] * 4, score, result, None))
    by_score = 1 / (1 + math.exp(-1))
    assert losses.tolist() == pytest.approx([(0.75 * by_score - 0.5) ** 2, (by_score - 0.5) ** 2, 0.25, 0], abs=1e-7)
    losses.sum().backward()
    assert output.grad.isfinite().all()


def engine_evaluation(data, hidden, buckets, board):
    """What an engine does with the file, in integers, from a python-chess board."""
    numbers = np.frombuffer(data, "<i2").astype(np.int64)
    rows, bias, weights, offsets, _ = np.split(
        numbers, np.cumsum([768 * hidden, hidden, buckets * 2 * hidden, buckets])
    )
    accumulators = []
    for colour in (board.turn, not board.turn):
        active = [
            384 * (piece.color != colour) + 64 * (piece.piece_type - 1) + (square if colour else square ^ 56)
            for square, piece in board.piece_map().items()
        ]
        accumulators.append(bias + rows.reshape(768, hidden)[active].sum(0))
    bucket = (len(board.piece_map()) - 2) // math.ceil(32 / buckets)
    assert np.abs(weights).max() <= 127
    total = np.concatenate(accumulators).clip(0, 255) ** 2 @ weights.reshape(buckets, -1)[bucket]
    return int((int(total / 255) + offsets[bucket]) * 400 / (255 * 64))


@pytest.mark.parametrize("buckets", [1, 8])
def test_integer_evaluation_of_the_export_agrees_with_the_float_network(tmp_path, reference, buckets):
    model = Network(hidden=32, buckets=buckets)
    train(small_stream(batch_size=1024), tmp_path, model=model, plan=Plan(steps=200, report_every=200))
    data = (tmp_path / "network.bin").read_bytes()
    assert len(data) == math.ceil(2 * (769 * 32 + buckets * 65) / 64) * 64
    batch = first_batch(paths=reference, batch_size=500)  # Not the games that the export was fitted to.
    exact = model(tensors_of(batch)).detach().numpy() * 400
    whole = [engine_evaluation(data, 32, buckets, chess.Board(fen)) for fen in batch.positions.fens()]
    centipawns = np.abs(whole - exact) / 2.08
    assert exact.std() > 200
    assert centipawns.mean() < 3
    assert centipawns.max() < 15
