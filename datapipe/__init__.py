"""Fast, exact and repeatable training data for chess evaluation networks."""

import importlib
from typing import TYPE_CHECKING, Any

from datapipe.errors import DataError, DataWarning

if TYPE_CHECKING:
    from datapipe.board.positions import Positions
    from datapipe.features.encode import encode
    from datapipe.features.king_buckets import KingBuckets
    from datapipe.features.own import FeatureSet
    from datapipe.files.read import read
    from datapipe.files.source import Source
    from datapipe.files.write import write
    from datapipe.rules.keys import Key
    from datapipe.rules.skip import Skip
    from datapipe.sample import sample_path
    from datapipe.sampling.subsample import subsample
    from datapipe.stream.batch import Batch, MoverBatch
    from datapipe.stream.iterator import Batches
    from datapipe.stream.match import Match
    from datapipe.stream.recipe import Stream

__version__ = "0.1.0"
__all__ = [
    "Batch",
    "Batches",
    "DataError",
    "DataWarning",
    "FeatureSet",
    "Key",
    "KingBuckets",
    "Match",
    "MoverBatch",
    "Positions",
    "Skip",
    "Source",
    "Stream",
    "encode",
    "read",
    "sample_path",
    "subsample",
    "write",
]

_HOMES = {
    "Batch": "stream.batch",
    "Batches": "stream.iterator",
    "FeatureSet": "features.own",
    "Key": "rules.keys",
    "KingBuckets": "features.king_buckets",
    "Match": "stream.match",
    "MoverBatch": "stream.batch",
    "Positions": "board.positions",
    "Skip": "rules.skip",
    "Source": "files.source",
    "Stream": "stream.recipe",
    "encode": "features.encode",
    "read": "files.read",
    "sample_path": "sample",
    "subsample": "sampling.subsample",
    "write": "files.write",
}


def __getattr__(name: str) -> Any:
    """Import a name at its first use, so that `datapipe --help` does not wait for Numba."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
