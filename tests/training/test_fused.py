"""The fused kernels, with PyTorch as the oracle."""

import dataclasses

import numpy as np
import pytest
import torch

import datapipe as dp
from datapipe.training import Federation, Loss, Network, ParameterServer, Plan, Topology, train
from datapipe.training.backends.fused import FusedBackend
from datapipe.training.backends.learner import backend_for
from datapipe.training.model.optimiser import arrays_of, named_tensors
from datapipe.training.model.tensors import batch_of, tensors_of
from datapipe.training.plan import TrainingJob
from tests.training.common import LAYOUT, assert_same_checkpoints, largest_gap, small_stream


class InPyTorch(Network):
    """Only `Network` itself is given to the kernels."""


def awkward_batch(positions, features):
    """More rows than one group, uneven weights, and every combination of missing labels."""
    batch, chance = batch_of(positions[:2500], features), np.random.default_rng(0)
    batch.weight[:] = chance.uniform(0, 3, len(batch))
    batch.score[::7], batch.result[::5] = np.nan, np.nan
    return batch


@pytest.mark.parametrize(
    ("features", "options"),
    [
        ("Chess768", {"hidden": 128}),
        ("Chess768", {"hidden": 1, "buckets": 32}),
        (dp.KingBuckets(LAYOUT), {"hidden": 21, "buckets": 3, "factoriser": True}),
        ("PP_3Wide+HalfKAv2_hm+Full_Threats", {"hidden": 17, "buckets": 1, "factoriser": True}),
    ],
)
def test_the_loss_and_the_gradients_equal_pytorchs(positions, features, options):
    model, loss, batch = (
        Network(features, **options),
        Loss(wdl=(0.9, 0.1), scale=300),
        awkward_batch(positions, features),
    )
    with torch.no_grad():
        torch.manual_seed(0)
        for tensor in model.parameters():  # So that both ends of each clip are reached, and buckets differ.
            tensor += 0.1 * torch.randn_like(tensor)
        model.output.weight[:, 0], model.output.weight[0, -1] = 2.5, -2.5
    backend = backend_for(TrainingJob(small_stream(features=features), model, loss, Plan(steps=5)))
    assert isinstance(backend, FusedBackend)
    backend.set_weights(arrays_of(named_tensors(model)))
    tensors = tensors_of(batch)
    expected = (Loss(wdl=0.7, scale=300)(model(tensors), tensors) * tensors.weight).mean()
    (expected / 2).backward()
    assert backend.compute_gradients(batch, 1, 0.5) == pytest.approx(expected.item(), rel=1e-5)
    for name, tensor in model.named_parameters():
        largest = tensor.grad.abs().max().item()
        assert largest > 0
        np.testing.assert_allclose(backend.gradient(name, slice(None)), tensor.grad, rtol=0, atol=1e-5 * largest)
    backend.close()


def test_a_batch_of_a_larger_feature_set_is_refused(tmp_path):
    with pytest.raises(ValueError, match="has 768 inputs, but the batch has feature"):
        train(small_stream(features="HalfKAv2_hm"), tmp_path, model=Network("Chess768", hidden=4))


MODES = {
    "alone": None,
    "servers": ParameterServer(Topology(workers=2, servers=3)),
    "federated": Federation(local_steps=4),
}


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_trains_as_pytorch_does_and_resumes_exactly_on_other_threads(tmp_path, clients, mode, monkeypatch):
    stream, plan = small_stream(clients[:2], features=dp.KingBuckets(LAYOUT)), Plan(steps=12, report_every=8)

    def run(name, kind, threads, **options):
        model = kind(stream.features, hidden=40, buckets=3, factoriser=True)
        given = {"loss": Loss(wdl=(0, 1)), "plan": dataclasses.replace(plan, threads=threads), "mode": MODES[mode]}
        return model, train(stream, tmp_path / name, model=model, **given, **options)

    def interrupt(step, _):
        if step > 8:
            raise KeyboardInterrupt

    theirs, their_report = run("pytorch", InPyTorch, 1)
    monkeypatch.delattr(torch.autograd, "grad")  # The kernels need none.
    ours, our_report = run("whole", Network, 1)
    assert largest_gap(ours, theirs) < 1e-5
    assert our_report["holdout_loss"] == pytest.approx(their_report["holdout_loss"], rel=1e-5)
    with pytest.raises(KeyboardInterrupt):
        run("broken", Network, 5, progress=interrupt)
    run("broken", Network, 2, resume=True)
    assert_same_checkpoints(tmp_path / "whole", tmp_path / "broken")
