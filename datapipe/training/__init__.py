"""Training networks from a stream: on one machine, on a parameter server, or federated.

It needs the torch extra. Only `load_network`, which reads an exported network, works without it.
"""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from datapipe.errors import RunError

if TYPE_CHECKING:
    from datapipe.cluster.roles import Topology
    from datapipe.network.exported import load_network
    from datapipe.training.distributed.federation import Federation
    from datapipe.training.distributed.parameter_server import ParameterServer
    from datapipe.training.model.export import Quantisation, export_network
    from datapipe.training.model.network import Loss, Network
    from datapipe.training.model.transformer import FeatureTransformer
    from datapipe.training.plan import Plan
    from datapipe.training.run import train

__all__ = [
    "FeatureTransformer",
    "Federation",
    "Loss",
    "Network",
    "ParameterServer",
    "Plan",
    "Quantisation",
    "Topology",
    "export_network",
    "load_network",
    "train",
]

_HOMES = {
    "FeatureTransformer": "training.model.transformer",
    "Federation": "training.distributed.federation",
    "Loss": "training.model.network",
    "Network": "training.model.network",
    "ParameterServer": "training.distributed.parameter_server",
    "Plan": "training.plan",
    "Quantisation": "training.model.export",
    "Topology": "cluster.roles",
    "export_network": "training.model.export",
    "load_network": "network.exported",
    "train": "training.run",
}


def require_extra() -> None:
    """Call this before importing a module of this package that uses PyTorch or safetensors."""
    if not all(map(importlib.util.find_spec, ("torch", "safetensors", "matplotlib"))):
        raise RunError('training needs PyTorch, safetensors and matplotlib: from a clone, run pip install ".[torch]"')


def __getattr__(name: str) -> Any:
    """Import a name at its first use, so that reading an exported network does not load PyTorch."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name != "load_network":
        require_extra()
    value = globals()[name] = getattr(importlib.import_module(f"datapipe.{_HOMES[name]}"), name)
    return value
