"""Training networks from a stream: on one machine, on a parameter server, or federated.

It needs the torch extra. Only `load_network`, which reads an exported network, works without it.
"""

import importlib.util
from typing import Any

import lazy_loader

from datapipe.cluster.roles import Topology as Topology
from datapipe.errors import RunError
from datapipe.network.exported import load_network as load_network

_import_name, _, _need_torch = lazy_loader.attach_stub(__name__, __file__)
__all__ = [*_need_torch, "Topology", "load_network"]


def require_extra() -> None:
    """Call this before importing a module of this package that uses PyTorch or safetensors."""
    if not all(map(importlib.util.find_spec, ("torch", "safetensors", "matplotlib"))):
        raise RunError('training needs PyTorch, safetensors and matplotlib: from a clone, run pip install ".[torch]"')


def __getattr__(name: str) -> Any:
    """Import a name of __init__.pyi at its first use, so that reading an exported network does not load PyTorch."""
    if name in _need_torch:
        require_extra()
    return _import_name(name)
