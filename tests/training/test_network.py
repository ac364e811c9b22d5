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


def textbook_activations(model, batch):
    table = torch.cat([model.transformer.weight, torch.zeros_like(model.transformer.bias)[None]])  # Row -1 pads.
    white, black = (table[active.long()].sum(1) + model.transformer.bias for active in (batch.white, batch.black))
    both = torch.where(batch.white_to_move[:, None], torch.cat([white, black], 1), torch.cat([black, white], 1))
    return both.clamp(0, 1) ** 2


@pytest.mark.parametrize("features", ["Chess768", "HalfKAv2_hm+Full_Threats"])
@pytest.mark.parametrize("kind", [torch.float32, torch.float64])  # Doubles take the path that a GPU takes.
def test_the_first_layer_equals_its_textbook_form_forwards_and_backwards(features, kind):
    batch, model = tensors_of(first_batch(features=features)), Network(features, hidden=5).to(kind)
    model.transformer.weight.data *= 5
    ours, theirs = model.activations(batch), textbook_activations(model, batch)
    assert (theirs.min(), theirs.max()) == (0, 1)
    torch.testing.assert_close(ours, theirs)
    parameters, upstream = list(model.transformer.parameters()), torch.linspace(-1, 1, ours.numel()).view_as(ours)
    gradients = (torch.autograd.grad(one, parameters, upstream.to(kind)) for one in (ours, theirs))
    torch.testing.assert_close(*gradients, rtol=1e-5, atol=1e-4)  # Sums of hundreds of terms, in another order.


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
