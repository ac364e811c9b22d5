"""The table of feature sets, and joined sets."""

from typing import NamedTuple

from datapipe import checks

CHESS768, HALF_KA, FULL_THREATS, PAWN_PAIRS = range(4)

_SETS = {  # code, inputs, width
    "Chess768": (CHESS768, 768, 32),
    "HalfKAv2_hm": (HALF_KA, 24_576, 32),
    "Full_Threats": (FULL_THREATS, 59_808, 128),
    "PP_3Wide": (PAWN_PAIRS, 4_560, 128),
}


class FeatureSet(NamedTuple):
    name: str
    inputs: int
    width: int
    parts: tuple[tuple[int, int], ...]  # Each one's code, and the shift of its indices.


def feature_set(name: str) -> FeatureSet:
    """A set by name; `A+B` joins sets."""
    names = [part.strip() for part in name.split("+")] if isinstance(name, str) else [name]
    inputs, width, parts = 0, 0, []
    for part in names:
        code, more_inputs, more_width = _SETS[checks.one_of("a feature set", part, _SETS)]
        parts.append((code, inputs))
        inputs, width = inputs + more_inputs, width + more_width
    return FeatureSet("+".join(names), inputs, width, tuple(parts))
