"""Training networks from a stream: on one machine, on a parameter server, or federated. It needs the torch extra."""

import importlib.util

from datapipe.errors import RunError

if not all(map(importlib.util.find_spec, ("torch", "safetensors", "matplotlib"))):
    raise RunError('training needs PyTorch, safetensors and matplotlib: from a clone, run pip install ".[torch]"')

from datapipe.cluster.roles import Topology
from datapipe.training.federation import Federation
from datapipe.training.network import Loss, Network
from datapipe.training.parameter_server import ParameterServer
from datapipe.training.plan import Plan
from datapipe.training.run import train
from datapipe.training.transformer import FeatureTransformer

__all__ = ["FeatureTransformer", "Federation", "Loss", "Network", "ParameterServer", "Plan", "Topology", "train"]
