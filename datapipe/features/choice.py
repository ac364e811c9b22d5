"""The feature sets that a command's options ask for."""

import os
import re
from typing import Any

from datapipe.errors import UsageError, usage_errors
from datapipe.features.king_buckets import NAME, KingBuckets
from datapipe.features.layout_text import parse_layout, read_layout
from datapipe.features.sets import Features, feature_encoder


def _layout(given: Any, mirrored: bool | None) -> KingBuckets:
    """From a file, from the text itself, or in Python from numbers."""
    try:
        if isinstance(given, KingBuckets):
            return given
        if not isinstance(given, str):
            return KingBuckets(given, mirrored=mirrored)
        if os.path.exists(given) and not os.path.isdir(given):
            return read_layout(given, mirrored)
        if not re.search(r"[0-9]\w*[\s,;]+[0-9]", given):
            raise ValueError(f"{given!r} is neither a file nor a list of 32 or 64 numbers")
        return parse_layout(given, mirrored)
    except ValueError as error:
        raise UsageError(f"--king-buckets: {error}") from None


def chosen_features(features: Any, king_buckets: Any, mirrored: bool | None) -> Features | None:
    """What `--features`, `--king-buckets` and `--mirrored` ask for, or None if none of them is given."""
    if king_buckets is None:
        if mirrored is not None:
            raise UsageError("--mirrored and --no-mirrored say how to read --king-buckets, which was not given")
        if features is None:
            return None
    given = NAME if features is None else features
    parts = [name.strip() for name in given.split("+")] if isinstance(given, str) else [given]
    if NAME in parts and king_buckets is None:
        raise UsageError(f"--features {NAME} needs a layout from --king-buckets")
    if NAME not in parts and king_buckets is not None:
        joined = "+".join(map(str, parts))
        raise UsageError(f"--king-buckets replaces --features; to join them, give --features {NAME}+{joined}")
    with usage_errors():
        return feature_encoder([_layout(king_buckets, mirrored) if part == NAME else part for part in parts]).features
