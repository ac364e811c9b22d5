"""The distribution that a stream is to have."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from datapipe import checks
from datapipe.board.positions import Positions, rows_of
from datapipe.jit.compile import Float64Array, Int64Array
from datapipe.rules.keys import JointKey, KeyPart, joint_key
from datapipe.rules.skip import Skip
from datapipe.sampling.advice import Advice
from datapipe.sampling.quotas import Limits
from datapipe.sampling.subsample import check_limits
from datapipe.sampling.targets import PIECE_COUNT_TARGETS, TARGET_NAMES, checked_weights, nnue_pytorch_mix, shares

Target = str | ArrayLike | Callable[..., float] | Positions | Iterable[Positions]


@dataclass(frozen=True, kw_only=True)
class Match:
    """Pick as many rows as can be picked with their distribution over a key within `tolerance` of a target."""

    key: KeyPart | Sequence[KeyPart] = "piece_count"
    """A key's name, a function from `Positions` to bins, or several of these."""
    target: Target = "default"
    """A target's name, a weight for each bin, a function of the bin, or positions whose distribution to copy."""
    tolerance: float = 0.01
    """The share of delivered rows that may be in the wrong bin."""
    max_copies: int = 2
    """How often a scarce row may be taken in one pass."""
    min_keep: float = 0.02
    """The least share of survivors to deliver, even if that misses the tolerance."""
    mode: str = "pick"
    """`"weigh"` keeps every survivor and gives it a weight."""
    max_weight: float = 16.0
    mix: str = "exact"
    """`"nnue-pytorch"` aims at what that loader really delivers for the target, which is less of the scarce bins."""
    _key: JointKey = field(init=False, repr=False, compare=False)
    advice: ClassVar[Advice] = Advice()

    def __post_init__(self) -> None:
        checks.one_of("mode", self.mode, ("pick", "weigh"))
        checks.one_of("mix", self.mix, ("exact", "nnue-pytorch"))
        limits = check_limits(self.tolerance, self.max_copies, self.min_keep)
        checked: dict[str, Any] = dict(zip(("tolerance", "max_copies", "min_keep"), limits, strict=True))
        checked["max_weight"] = checks.number("max_weight", self.max_weight, 1)
        checked["_key"], checked["target"] = _resolve(self.key, self.target)
        parts = checked["_key"].parts
        checked["key"] = parts if len(parts) > 1 else parts[0]
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if not self._key.open_ended:
            weights_of(self, np.ones(self._key.size, np.bool_))


def _nested(values: list[Any]) -> tuple[Any, ...]:
    return tuple(_nested(value) if isinstance(value, list) else value for value in values)


def _histogram(key: JointKey, blocks: Iterable[Positions]) -> NDArray[Any]:
    counts = np.zeros(key.size, np.int64)
    for block in blocks:
        bins = key.bins(rows_of(block))
        counts += np.bincount(bins[bins >= 0], minlength=key.size)
    if not counts.any():
        raise ValueError(f"the target has no position with a {' and a '.join(key.names)}")
    return counts.reshape(key.shape)


def _resolve(given: Any, target: Any) -> tuple[JointKey, Any]:
    """The key, and the target as a name, a function or nested tuples: all of which compare and pickle."""
    key = joint_key(given)
    if isinstance(target, str):
        if checks.one_of("target", target, TARGET_NAMES) != "uniform" and "piece_count" not in key.parts:
            raise ValueError(f"the target {target!r} is for piece counts; for this key give 'uniform' or your own")
        return key, target
    if callable(target):
        return key, target
    target = [target] if isinstance(target, Positions) else target
    if isinstance(target, Iterator) or (
        isinstance(target, list | tuple) and target and isinstance(target[0], Positions)
    ):
        target = _histogram(key, target)
    weights = checked_weights(target)
    key = joint_key(given, weights.shape)
    if weights.shape not in (key.shape, (key.size,)):
        raise ValueError(f"the target has shape {weights.shape}, but the key's bins have shape {key.shape}")
    return key, _nested(weights.reshape(key.shape).tolist())


def key_of(match: Match) -> JointKey:
    return match._key


def weights_of(match: Match, served: NDArray[np.bool_]) -> Float64Array:
    """The target's weight for each bin. "uniform", and a function of endless bins, only weigh those with rows."""
    key, target = match._key, match.target
    if isinstance(target, str):
        if target == "uniform":
            return served.astype(np.float64)
        along = [33 if axis == key.parts.index("piece_count") else 1 for axis in range(len(key.parts))]
        weights = np.broadcast_to(PIECE_COUNT_TARGETS[target].reshape(along), key.shape).ravel()
        return weights * served if key.open_ended else weights
    if not callable(target):
        return np.array(target, np.float64).ravel()
    weights, bins = np.zeros(key.size), served.nonzero()[0] if key.open_ended else np.arange(key.size)
    if len(bins):
        places = np.transpose(np.unravel_index(bins, key.shape)).tolist()
        weights[bins] = checked_weights([target(*place) for place in places])
    return weights


def wanted_shares(match: Match, weights: Float64Array, available: Int64Array) -> Float64Array:
    """The share of the rows that each bin should have, given the weights of the served bins and their survivors."""
    return shares(nnue_pytorch_mix(weights, available) if match.mix == "nnue-pytorch" else weights)


def limits_of(match: Match, skip: Skip) -> Limits:
    """When a match picks, the rule `random` is a ceiling on the share that it delivers."""
    return Limits(match.tolerance, match.max_copies, match.min_keep, 1 / (skip.random + 1))


def rules_before(match: Match | None, skip: Skip) -> Skip:
    """The rules that judge each position before this match sees it."""
    return replace(skip, random=0) if match and match.mode == "pick" else skip


def as_match(match: Match | str | None) -> Match | None:
    if match is None or isinstance(match, Match):
        return match
    return None if checks.one_of("match", match, (*TARGET_NAMES, "none")) == "none" else Match(target=match)
