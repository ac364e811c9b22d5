"""Which GPU each role asks for. No GPU is needed: the choice is recorded, and the processor does the work."""

import itertools
import socket

import pytest
import torch

from datapipe.training import Federation, ParameterServer, Plan, Topology, train
from datapipe.training.backends import learner
from datapipe.training.model.tensors import best_device
from tests.training.common import small_network, small_stream


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (ParameterServer(Topology(workers=4)), [0, 0, 1, 1, 0]),  # The judge is last, beside the first worker.
        (Federation(local_steps=1), [0, 0, 1, 1, 0, 0, 1, 1]),  # Four clients, then their judges.
    ],
)
def test_roles_that_alternate_between_two_nodes_use_both_gpus_of_each(tmp_path, clients, monkeypatch, mode, expected):
    chosen, nodes = [], itertools.cycle("ab")

    def record(rank_on_node):
        with monkeypatch.context() as patch:
            patch.setattr(torch.cuda, "is_available", lambda: True)
            patch.setattr(torch.cuda, "device_count", lambda: 2)
            chosen.append(best_device(rank_on_node).index)
        return torch.device("cpu")

    monkeypatch.setattr(socket, "gethostname", lambda: next(nodes))
    monkeypatch.setattr(learner, "best_device", record)
    train(small_stream(clients, holdout=0.2), tmp_path, model=small_network(), plan=Plan(steps=1), mode=mode)
    assert chosen == expected
