"""Networks that have no description beside them: bullet's, the first release's, and those that have lost theirs.

Such a file has only its size and its padding to go by. The user states the rest. If nothing is stated, it is read as a
network of the first release, which has `Chess768` and the default quantisation, provided that all about it fits.
"""

import contextlib
import dataclasses
import itertools
from pathlib import Path
from typing import Any

import numpy as np

from datapipe.errors import DataError, UsageError, usage_errors
from datapipe.features.choice import chosen_features
from datapipe.features.sets import Features, feature_encoder
from datapipe.network.description import Description, description_path
from datapipe.network.options import NetworkOptions
from datapipe.network.shape import MAX_OUTPUT_WEIGHT, MOST_BUCKETS, MOST_HIDDEN, usual_qb

# Padding is zeros, or one of these words over and over.
_BULLET = b"bullet"
_NEEDS_JSON = b"json"
_ALIGNMENT = 64
_FIRST_RELEASE = Description(hidden=1, buckets=1)
_USUAL_BUCKETS, _USUAL_KING_BUCKETS = (1, 2, 4, 8, 16, 32), range(2, 33)
_OPTIONS = "--hidden, --buckets, --features or --king-buckets, --dense, --qa, --qb and --eval-scale"


def _repeated(word: bytes, size: int) -> bytes:
    return (word * size)[:size]


def _padding_size(data: bytes, word: bytes) -> int:
    """How many of the last bytes are padding with this word."""
    return max((size for size in range(2, _ALIGNMENT, 2) if data.endswith(_repeated(word, size))), default=0)


def _fitting(
    data: bytes, like: Description, hidden: int | None = None, buckets: int | None = None
) -> list[Description]:
    """The shapes that differ from `like` in nothing but those two sizes, and leave only padding of the data."""
    found = []
    for count in [buckets] if buckets else range(1, MOST_BUCKETS + 1):
        one, two = (dataclasses.replace(like, hidden=width, buckets=count).used_size for width in (1, 2))
        width = hidden or 1 + (len(data) - one) // (two - one)
        if 1 <= width <= MOST_HIDDEN:
            found.append(dataclasses.replace(like, hidden=width, buckets=count))
    found = [shape for shape in found if len(data) in (shape.used_size, shape.file_size)]
    if padding := _padding_size(data, _BULLET) or _padding_size(data, _NEEDS_JSON):
        return [shape for shape in found if shape.used_size == len(data) - padding]
    # The last output bias is seldom 0, so the zeros at the end are most likely all padding.
    end = len(data) - _padding_size(data, b"\0")
    return [one for one in found if one.used_size == end] or [one for one in found if one.used_size > end]


def _likeliest(shapes: list[Description]) -> list[Description]:
    return [shape for shape in shapes if shape.hidden % 8 == 0] or shapes


def _largest_output_weight(data: bytes, shape: Description) -> int:
    *before, weights, _ = shape.parts
    numbers = np.frombuffer(data, "<i2", weights.nbytes // 2, sum(part.nbytes for part in before))
    return int(np.abs(numbers.astype(np.int64)).max())


def _as_first_release(data: bytes) -> Description:
    """A ValueError says what does not fit."""
    if _padding_size(data, _BULLET):
        raise ValueError("bullet, which exported it, does not store its shape")
    if _padding_size(data, _NEEDS_JSON):
        raise ValueError("it was not exported with Chess768 and the default quantisation and scale")
    shapes = _likeliest(_fitting(data, _FIRST_RELEASE)) if len(data) % _ALIGNMENT == 0 else []
    if len(shapes) != 1:
        raise ValueError(f"its size fits {'several shapes' if shapes else 'no Chess768 network'}")
    (shape,) = shapes
    if _largest_output_weight(data, shape) > MAX_OUTPUT_WEIGHT * shape.qb:
        raise ValueError("its weights are too large for a Chess768 network with the default quantisation")
    end = len(data) - _padding_size(data, b"\0")
    is_usual = shape.buckets in _USUAL_BUCKETS or shape.hidden % 32 == 0
    if shape.used_size != end or not is_usual:  # Then its size may fit only by chance.
        for count, buckets in itertools.product(_USUAL_KING_BUCKETS, _USUAL_BUCKETS):
            others = _fitting(data, dataclasses.replace(shape, inputs=shape.inputs * count), buckets=buckets)
            if any(other.used_size == end and other.hidden % 4 == 0 for other in others):
                raise ValueError(f"its size fits {count} king buckets better than it fits Chess768")
    return shape


def padded(weights: bytes, description: Description) -> bytes:
    """The whole file. Its padding is zeros, unless without its description it would then pass for another network."""
    data = weights.ljust(description.file_size, b"\0")
    with contextlib.suppress(ValueError):
        if _as_first_release(data) != description:
            return weights + _repeated(_NEEDS_JSON, len(data) - len(weights))
    return data


def _widths(dense: Any) -> tuple[int, ...]:
    if not isinstance(dense, str):
        return tuple(dense or ())
    if not all(width.strip().isdecimal() for width in dense.split(",")):
        raise UsageError(f"--dense takes widths with commas, as in 16,32; not {dense!r}")
    return tuple(map(int, dense.split(",")))


def describe(path: Path, data: bytes, stated: NetworkOptions) -> tuple[Description, Features]:
    """What the options say of the network, completed by its size. A DataError says why they cannot be right."""
    if not stated.states_shape:
        try:
            return _as_first_release(data), _FIRST_RELEASE.features
        except ValueError as error:
            missing = f"{description_path(path).name} is not beside it"
            raise DataError(f"{path}: {missing}, and {error}; state its shape with {_OPTIONS}") from None
    features = chosen_features(stated.features, stated.king_buckets, stated.mirrored)
    encoder, dense = feature_encoder(features or _FIRST_RELEASE.features), _widths(stated.dense)
    with usage_errors():
        like = Description(
            features=encoder.identity,
            inputs=encoder.inputs,
            hidden=stated.hidden or 1,
            buckets=stated.buckets or 1,
            dense=dense,
            qa=stated.qa or Description.qa,
            qb=stated.qb or usual_qb(dense),
            scale=stated.eval_scale or Description.scale,
        )
    shapes = _likeliest(_fitting(data, like, stated.hidden, stated.buckets))
    if len(shapes) == 1:
        return shapes[0], encoder.features
    could_be = " or ".join(f"--hidden {one.hidden} --buckets {one.buckets}" for one in shapes or _fitting(data, like))
    cause = "fit several shapes" if shapes else "do not fit the stated shape"
    advice = f"they fit {could_be}" if could_be else "no network of 16-bit weights has that size"
    raise DataError(f"{path}: its {len(data):,} bytes {cause}; with {encoder.inputs:,} inputs, {advice}")
