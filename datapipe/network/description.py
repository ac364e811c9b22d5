"""The JSON file beside an exported network, which says what its numbers are."""

import dataclasses
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from datapipe.checks import number, whole_number
from datapipe.errors import DataError
from datapipe.features.king_buckets import NAME as KING_BUCKETS
from datapipe.features.king_buckets import KingBuckets
from datapipe.features.sets import feature_encoder
from datapipe.io.paths import PathLike
from datapipe.network.shape import MOST_SCALE, check_sizes, layers_of

VERSION = 1
_FORMAT = "datapipe network"
_MOST_BYTES = 1 << 20


class Part(NamedTuple):
    """One array of the network's file."""

    name: str
    type: str
    shape: tuple[int, ...]
    multiplier: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * {"int16": 2, "int32": 4}[self.type]


@dataclass(frozen=True, kw_only=True)
class Description:
    features: str = "Chess768"
    """The identity of the feature sets."""
    inputs: int = 768
    hidden: int
    buckets: int
    dense: tuple[int, ...] = ()
    """The widths of the layers between the transformer and the output."""
    qa: int = 255
    qb: int = 64
    scale: float = 400.0
    """The score at which the float network's output is 1."""

    def __post_init__(self) -> None:
        if not isinstance(self.features, str):
            raise TypeError(f"features must be text, not {self.features!r}")
        whole_number("inputs", self.inputs, 1)
        check_sizes(self.hidden, self.buckets, self.dense)
        whole_number("qa", self.qa, 1, MOST_SCALE)
        whole_number("qb", self.qb, 1, MOST_SCALE)
        number("scale", self.scale, 1e-3)

    @property
    def king_buckets(self) -> KingBuckets | None:
        """The layout, if king buckets are the only inputs."""
        if not self.features.startswith(f"{KING_BUCKETS}(") or "+" in self.features:
            return None
        (part,) = feature_encoder(self.features).parts
        return part if isinstance(part, KingBuckets) else None

    @property
    def parts(self) -> list[Part]:
        """In the order of the file."""
        parts = [
            Part("transformer.weight", "int16", (self.inputs, self.hidden), self.qa),
            Part("transformer.bias", "int16", (self.hidden,), self.qa),
        ]
        for name, inputs, outputs in layers_of(self.hidden, self.dense):
            parts += [
                Part(f"{name}.weight", "int16", (self.buckets, outputs, inputs), self.qb),
                Part(f"{name}.bias", "int32" if self.dense else "int16", (self.buckets, outputs), self.qa * self.qb),
            ]
        return parts

    @property
    def used_size(self) -> int:
        return sum(part.nbytes for part in self.parts)

    @property
    def file_size(self) -> int:
        """The file is padded to a multiple of 64 bytes."""
        return -(-self.used_size // 64) * 64

    def text(self, sha256: str) -> str:
        """One key on each line, and one part on each line."""
        layout = self.king_buckets
        fields = {"format": _FORMAT, "version": VERSION, **dataclasses.asdict(self)}
        fields |= {"king_buckets": layout and layout.layout, "activation": "screlu", "sha256": sha256}
        lines = [f"  {json.dumps(key)}: {json.dumps(value)}," for key, value in fields.items()]
        parts = ",\n".join(f"    {json.dumps(part._asdict())}" for part in self.parts)
        return "\n".join(["{", *lines, '  "parts": [', parts, "  ]", "}\n"])


def description_path(network: PathLike) -> Path:
    return Path(network).with_suffix(".json")


def read_description(path: Path) -> tuple[Description, str]:
    """The description, and the SHA-256 of the network that it belongs to."""
    if path.stat().st_size > _MOST_BYTES:
        raise DataError(f"{path}: not a network's description: it has more than {_MOST_BYTES:,} bytes")
    try:
        fields = json.loads(path.read_bytes())
        if not isinstance(fields, dict) or fields.get("format") != _FORMAT:
            raise ValueError(f'it lacks "format": "{_FORMAT}"')
        if whole_number("version", fields["version"], 1) > VERSION:
            raise ValueError(f"version {fields['version']} needs a later datapipe than this one")
        given = {field.name: fields[field.name] for field in dataclasses.fields(Description)}
        given["dense"] = tuple(given["dense"])
        return Description(**given), str(fields["sha256"])
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(f"{path}: not a usable description of a network: {cause}") from None
