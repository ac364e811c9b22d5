"""A stream's options, and their checks."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, TypeVar

from datapipe import checks
from datapipe.features.sets import Features, check_perspective, feature_encoder
from datapipe.files.source import Source, Sources, as_sources
from datapipe.formats.table import check_format_name
from datapipe.io.damage import check_on_error
from datapipe.io.paths import PathLike
from datapipe.io.urls import without_tokens
from datapipe.rules.skip import Skip, as_skip
from datapipe.stream.match import Match, as_match
from datapipe.stream.recipe_paths import absolute
from datapipe.where.syntax import checked_where

MAX_BATCH = 1 << 24
MAX_STAGES = 256
SHUFFLE_ROWS, MAX_SHUFFLE_ROWS = 850_000, 1 << 30
STAGE_OPTIONS = ("paths", "skip", "where", "match")
"""The options that a stage may change."""


class Weights(dict[PathLike | Source, float]):
    """A private copy of the user's dict, which lets the recipe be hashed."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


class Stage(dict[str, Any]):
    """A checked copy of the user's dict: `rows`, and the options that the stage changes."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self))


@dataclass(frozen=True, eq=False)
class StreamOptions:
    """The fields of a `Stream`."""

    paths: Sources | Mapping[PathLike | Source, float]
    """Files or patterns; or a dict of them, each with its share of the positions read."""
    _: KW_ONLY
    batch_size: int = 16384
    features: Features | None = "HalfKAv2_hm"
    perspective: str = "colour"
    """`"mover"` gives batches with `us` and `them`, in place of `white` and `black`."""
    skip: Skip | str | None = "default"
    where: str | None = None
    """Keeps the positions that it is true of, as in `"abs(score) < 2000 and piece_count > 6"`."""
    match: Match | str | None = "default"
    seed: int = 0
    shuffle_rows: int = SHUFFLE_ROWS
    """About how many rows are shuffled together. Each takes about 100 bytes of memory."""
    holdout: float = 0.0
    """The share of games that are kept out of training."""
    split: str = "train"
    """`"holdout"` gives those games alone."""
    format: str | None = None
    on_error: str = "raise"
    """`"skip"` passes over damage, warns once for each file, and counts what was lost."""
    stages: Sequence[Mapping[str, Any]] = ()
    """Each has its number of `rows`, and any of `paths`, `weights`, `skip`, `where` and `match`."""

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            "batch_size": checks.whole_number("batch_size", self.batch_size, 1, MAX_BATCH),
            "features": None if self.features is None else feature_encoder(self.features).features,
            "perspective": check_perspective(self.perspective),
            "skip": as_skip(self.skip),
            "where": checked_where(self.where),
            "match": as_match(self.match),
            "seed": checks.whole_number("seed", self.seed, -(1 << 63)),
            "shuffle_rows": checks.whole_number("shuffle_rows", self.shuffle_rows, 1, MAX_SHUFFLE_ROWS),
            "holdout": checks.number("holdout", self.holdout, 0, 1),
            "format": None if self.format is None else check_format_name(self.format),
            "on_error": check_on_error(self.on_error),
        }
        if checks.one_of("split", self.split, ("train", "holdout")) == "holdout" and not self.holdout:
            raise ValueError("split='holdout' needs a holdout share above 0")
        if isinstance(self.paths, Mapping):
            weights = {
                path: checks.number(without_tokens(f"the weight of {path}"), weight, 0)
                for path, weight in self.paths.items()
            }
            if weights and not any(weights.values()):
                raise ValueError("some source needs a weight above 0")
            checked["paths"] = Weights(weights)
        else:
            checked["paths"] = (
                (self.paths,) if isinstance(self.paths, str | os.PathLike | Source) else tuple(self.paths)
            )
        as_sources(checked["paths"])
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        object.__setattr__(self, "stages", _checked_stages(self))

    def _compared(self) -> tuple[Any, ...]:
        """What decides the batches. How a path is spelt does not, but the sources' order does."""
        if self.stages:
            return tuple((rows, stage._compared()) for rows, stage in stage_streams(self))
        sources, weights = sources_of(self)
        others = (getattr(self, field.name) for field in fields(self) if field.name not in ("paths", "format"))
        return [replace(source, path=absolute(os.fspath(source.path))) for source in sources], weights, *others

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StreamOptions) and self._compared() == other._compared()

    def __hash__(self) -> int:
        return hash((self.batch_size, self.features, self.seed))


_Options = TypeVar("_Options", bound=StreamOptions)


def with_weights(paths: Any, weights: Any) -> dict[Any, Any]:
    """The sources in `paths`, each with its new weight."""
    listed = [paths] if isinstance(paths, str | os.PathLike | Source) else list(paths)
    if not isinstance(weights, list | tuple) or len(weights) != len(listed):
        raise ValueError(f"weights must be a list with a number for each of the {len(listed)} sources, not {weights!r}")
    if len(set(listed)) < len(listed):
        raise ValueError("with weights, name each source once")
    return dict(zip(listed, weights, strict=True))


def _checked_stage(stream: StreamOptions, given: Mapping[str, Any], *, last: bool) -> Stage:
    if not isinstance(given, Mapping):
        raise TypeError(f"a stage must be a dict, not {given!r}")
    changes = {checks.one_of("its keys", key, ("rows", "weights", *STAGE_OPTIONS)): given[key] for key in given}
    rows = changes.pop("rows", None)
    if rows is None and not last:
        raise ValueError("every stage but the last needs its number of rows")
    if "weights" in changes:
        changes["paths"] = with_weights(changes.get("paths", stream.paths), changes.pop("weights"))
    changed = replace(stream, stages=(), **changes)
    stage = Stage() if rows is None else Stage(rows=checks.whole_number("rows", rows, 1, 1 << 62))
    stage.update({name: getattr(changed, name) for name in changes})
    return stage


def _checked_stages(stream: StreamOptions) -> tuple[Stage, ...]:
    if not isinstance(stream.stages, list | tuple):
        raise TypeError(f"stages must be a list of dicts, not {stream.stages!r}")
    if len(stream.stages) > MAX_STAGES:
        raise ValueError(f"there are {len(stream.stages)} stages, which is past the limit of {MAX_STAGES}")
    stages = []
    for number, given in enumerate(stream.stages, 1):
        try:
            stages.append(_checked_stage(stream, given, last=number == len(stream.stages)))
        except (TypeError, ValueError) as error:
            raise (TypeError if isinstance(error, TypeError) else ValueError)(f"stage {number}: {error}") from None
    return tuple(stages)


def stage_streams(stream: _Options) -> list[tuple[int | None, _Options]]:
    """Each stage's rows, or None if it has no end, and its options as a stream without stages.

    A stream without stages is its own one stage.
    """
    found = []
    for stage in stream.stages:
        changes = {name: stage[name] for name in STAGE_OPTIONS if name in stage}
        found.append((stage.get("rows"), replace(stream, stages=(), **changes)))
    return found or [(None, stream)]


def sources_of(stream: StreamOptions) -> tuple[tuple[Source, ...], list[float] | None]:
    """The sources, and their weights if they have any."""
    weights = list(stream.paths.values()) if isinstance(stream.paths, Mapping) else None
    return as_sources(stream.paths, format=stream.format), weights
