import math

import pytest
import torch

import datapipe as dp
from datapipe.training import Loss, Network
from datapipe.training.model.tensors import Tensors, tensors_of
from tests.training.common import LAYOUT, small_stream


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


def test_a_factorised_input_uses_its_own_row_and_the_shared_one():
    features = ["PP_3Wide", dp.KingBuckets(LAYOUT), "Chess768"]
    model, plain = Network(features, hidden=3, factoriser=True), Network(features, hidden=3)
    with torch.no_grad():
        model.transformer.weight.normal_(0, 0.03)
        plain.transformer.weight[:] = model.transformer.weight
        for index in range(4 * 768):
            plain.transformer.weight[4560 + index] += model.transformer.factoriser[index % 768]
    batch = tensors_of(first_batch(features=features))
    torch.testing.assert_close(model.activations(batch), textbook_activations(plain, batch))
