"""Small networks and streams, and plain PyTorch as an oracle."""

import atexit
import contextlib
import functools
import tempfile

import numpy as np
import torch

import datapipe as dp
from datapipe.cluster.local import LocalEngine
from datapipe.sample import sample_path
from datapipe.training import FeatureTransformer, Loss, Network
from datapipe.training.model.checkpoint import load_checkpoint
from datapipe.training.model.tensors import Tensors, tensors_of

LAYOUT = [0, 1, 2, 2] + [3] * 28


@functools.cache
def _small_file():
    """A stream shuffles a whole pass over a small file before its first batch, so the size decides a test's time."""
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    path = f"{folder.name}/small.binpack"
    dp.write(path, [dp.Positions.concatenate(dp.read(sample_path()))[:50_000]])
    return path


def small_stream(paths=None, **options):
    defaults = {"batch_size": 256, "features": "Chess768", "skip": "none", "match": None, "holdout": 0.05}
    return dp.Stream(paths or _small_file(), **defaults | options)


def small_network(features="Chess768"):
    return Network(features, hidden=8, buckets=3)


class OwnNetwork(torch.nn.Module):
    """Has what the built-in one lacks: buffers, dropout, and parameters that are scalar, frozen or unused."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(1)
        self.layers = torch.nn.Sequential(
            FeatureTransformer(768, 4), torch.nn.BatchNorm1d(8), torch.nn.Dropout(0.1), torch.nn.Linear(8, 1)
        )
        self.gain = torch.nn.Parameter(torch.tensor(1.0))
        self.frozen = torch.nn.Parameter(torch.tensor([0.5]), requires_grad=False)
        self.unused = torch.nn.Parameter(torch.ones(2))

    def forward(self, batch):
        return self.layers(batch) * self.gain * self.frozen


def own_loss(output, batch):
    return (torch.tanh(output[:, 0]) - torch.tanh(batch.score / 400)).abs()


def rank_batches(stream, ranks, steps):
    """For each step, a batch from each rank."""
    with contextlib.ExitStack() as stack:
        opened = [stack.enter_context(stream.open(rank=rank, world_size=ranks)) for rank in range(ranks)]
        return [[tensors_of(next(batches)) for batches in opened] for _ in range(steps)]


def plain_step(model, optimiser, batches, rate):
    batch = Tensors(*map(torch.cat, zip(*batches, strict=True)))
    optimiser.param_groups[0]["lr"] = rate
    optimiser.zero_grad()
    (Loss()(model(batch), batch) * batch.weight).mean().backward()
    optimiser.step()


def plain_pytorch(model, stream, plan, ranks=1):
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=plan.weight_decay)
    for step, batches in enumerate(rank_batches(stream, ranks, plan.steps)):
        plain_step(model, optimiser, batches, plan.rate(step))
    return model


def largest_gap(first, second):
    return max((a - b).abs().max().item() for a, b in zip(first.parameters(), second.parameters(), strict=True))


def assert_same_checkpoints(first, second):
    first, second = (load_checkpoint(path).snapshot for path in (first, second))
    np.testing.assert_equal(first.arrays(), second.arrays())
    assert (first.updates, first.positions) == (second.updates, second.positions)


class Recorder(LocalEngine):
    """Keeps every call as (role, method, arguments, first result)."""

    def __init__(self, duration=None):
        super().__init__(duration)
        self.calls = []

    def call_each(self, role, method, count, *arguments):
        made = super().call_each(role, method, count, *arguments)
        self.calls.append((role, method, arguments, made[0].value))
        return made

    def of(self, method):
        return [(role, arguments, value) for role, name, arguments, value in self.calls if name == method]
