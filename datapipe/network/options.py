"""The options that say what a network's inputs are, and what shape a network has if no description lies beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from datapipe.network.shape import MOST_BUCKETS, MOST_HIDDEN, MOST_SCALE
from datapipe.options import CommandOptions, declared, option


@dataclass(frozen=True, kw_only=True)
class FeatureOptions(CommandOptions):
    """For `chosen_features`. In Python, `features` may be any features, and `king_buckets` a list of numbers."""

    heading: ClassVar[str] = "network"

    features: Any = option(
        None, "Chess768, HalfKAv2_hm, Full_Threats, PP_3Wide or KingBuckets; join sets with +", "SET"
    )
    king_buckets: Any = option(
        None, "use king buckets: 32 numbers (mirrored) or 64, from a1 on, or a file with a table in C or Rust", "LAYOUT"
    )
    mirrored: bool | None = option(None, "whether a table of 64 that is the same on both wings means mirroring")


@dataclass(frozen=True, kw_only=True)
class NetworkOptions(FeatureOptions):
    """For `load_network`. They count only for a network without a description, such as one that bullet exported."""

    heading: ClassVar[str] = "network"

    hidden: int | None = option(
        None, "for a network with no .json, as from bullet: its accumulator's width", "N", least=1, most=MOST_HIDDEN
    )
    buckets: int | None = option(None, "its output buckets (by its size)", "N", least=1, most=MOST_BUCKETS)
    dense: str | Sequence[int] | None = option(None, "the widths of its dense layers (none)", "N,N")
    qa: int | None = option(None, "what multiplies its feature weights (255)", "N", least=1, most=MOST_SCALE)
    qb: int | None = option(
        None, "what multiplies its later weights (64; with dense layers 1024)", "N", least=1, most=MOST_SCALE
    )
    eval_scale: float | None = option(None, "the score at which its output is 1 (400)", "SCORE", least=1e-3)

    @property
    def states_shape(self) -> bool:
        return any(getattr(self, one.name) is not None for one in declared(NetworkOptions))
