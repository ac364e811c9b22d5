"""A stream's state as JSON data, and the fingerprint that says which stream it belongs to."""

import dataclasses
import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xxhash

from datapipe.errors import DataWarning
from datapipe.features.own import FeatureSet
from datapipe.features.sets import feature_encoder
from datapipe.files.identity import answers_hash, function_identity, indices_hash
from datapipe.files.source import Source
from datapipe.rules.keys import Key
from datapipe.rules.own import identity
from datapipe.rules.skip import NNUE_PYTORCH_RULES, VIRIFORMAT_RULES, as_skip, viriformat_changes
from datapipe.stream.match import as_match, key_of, weights_of
from datapipe.stream.options import StreamOptions, sources_of, stage_streams
from datapipe.stream.progress import Progress
from datapipe.stream.reading.plan import Input
from datapipe.where.syntax import where_identity

VERSION = 3
"""Of the state's layout. Versions before 3 have no counts by file. Version 1 also lacks stages and the rules' names."""
PLAN = 3
"""Raise it whenever the same files, recipe and seed come to give other batches."""

_TRIAL_BINS = 8  # Of a target that is a function of a key with no known number of bins.
_SINCE_VERSION_1 = {"where": None, "the sources' where": [], "the stages' rows": [None]}


def _functions(stream: StreamOptions) -> dict[str, Any]:
    """What the user's own functions do. States that lack these entries know the functions by their names alone."""
    found: dict[str, Any] = {
        f"the rule {name!r}": function_identity(rule) for name, rule in dict(as_skip(stream.skip).rules).items()
    }
    if match := as_match(stream.match):
        key = key_of(match)
        for number, part in enumerate(key.parts, 1):
            if callable(part):
                found[f"the match's key {number}"] = function_identity(part.function if isinstance(part, Key) else part)
        if callable(match.target) and key.open_ended:
            first_bins = np.arange(key.size) < _TRIAL_BINS
            found["the match's first weights"] = answers_hash(functools.partial(weights_of, match, first_bins))
    return found


def _options(stream: StreamOptions) -> dict[str, Any]:
    """Those that a stage can change."""
    (sources, weights), skip, match = sources_of(stream), as_skip(stream.skip), as_match(stream.match)
    options: dict[str, Any] = {"weights": weights, "where": stream.where and where_identity(stream.where)}
    options["the sources' where"] = [[at, where_identity(one.where)] for at, one in enumerate(sources) if one.where]
    options |= {f"skip.{name}": np.array(getattr(skip, name)).tolist() for name in NNUE_PYTORCH_RULES}
    options["skip.rules"] = [[name, identity(rule)] for name, rule in dict(skip.rules).items()]
    options["skip.rules"] += [[name, np.array(value).tolist()] for name, value in viriformat_changes(skip).items()]
    pawns = [[f"source {at}'s pawn", one.pawn] for at, one in enumerate(sources, 1) if one.pawn != Source.pawn]
    options["skip.rules"] += pawns if skip.result_mismatch else []
    options["match"] = match is not None
    if match:
        options |= {f"match.{one.name}": getattr(match, one.name) for one in dataclasses.fields(match) if one.init}
        key = key_of(match)
        options["match.key"] = [[name, bins] for name, bins in zip(key.names, key.shape, strict=True)]
        if callable(match.target) and key.open_ended:
            options["match.target"] = identity(match.target)
        elif not isinstance(match.target, str):
            target = weights_of(match, np.ones(key.size, np.bool_)).astype("<f4")
            options["match.target"] = f"weights {xxhash.xxh3_64_hexdigest(target.tobytes())}"
    return options | _functions(stream)


def _recipe(stream: StreamOptions, stage_sources: Sequence[list[int]]) -> dict[str, Any]:
    recipe = {name: getattr(stream, name) for name in ("batch_size", "seed", "shuffle_rows", "holdout", "split")}
    recipe["features"] = None if stream.features is None else feature_encoder(stream.features).identity
    for number, part in enumerate(() if stream.features is None else feature_encoder(stream.features).parts, 1):
        if isinstance(part, FeatureSet):
            recipe[f"the indices of feature set {number}"] = indices_hash(part)
    stages = stage_streams(stream)
    recipe["the stages' rows"] = [rows for rows, _ in stages]
    recipe |= _options(stages[0][1])
    for number, ((_, stage), sources) in enumerate(zip(stages[1:], stage_sources[1:], strict=True), 2):
        recipe |= {
            f"stage {number}'s {name}": value for name, value in (_options(stage) | {"sources": sources}).items()
        }
    return recipe


def fingerprint(
    stream: StreamOptions, inputs: Sequence[Input], stage_sources: Sequence[list[int]], rank: int, world_size: int
) -> dict[str, Any]:
    """It has no paths and no times, so files may move. `stage_sources` has the numbers of each stage's sources."""
    files = [f"{one.source}:{one.file.size}:{one.file.fingerprint}" for one in inputs]
    found = {"recipe": _recipe(stream, stage_sources), "files": files, "rank": rank, "world_size": world_size}
    seals = {str(number): one.file.seal.digest for number, one in enumerate(inputs, 1) if one.file.seal}
    return found | {"seals": seals} if seals else found


class CounterSizes(NamedTuple):
    """What it takes to make a stream's counters."""

    feeds: int
    sources: int
    rules: list[str]
    bins: list[tuple[int, int]]  # By stage: how many there are in a set, and how many sets.

    def start(self, stage: int = 0) -> Progress:
        bins, sets = self.bins[stage]
        progress = Progress.start(
            feeds=self.feeds, sources=self.sources, rules=len(self.rules), bins=bins, bin_sets=sets
        )
        progress.stage = stage
        return progress


def save(fingerprint: dict[str, Any], shape: CounterSizes, progress: Progress, offset: int) -> dict[str, Any]:
    skipped = {name: count for name, count in zip(shape.rules, progress.tally.skipped.tolist(), strict=True) if count}
    return {
        "version": VERSION,
        "plan": PLAN,
        **fingerprint,
        "epoch": progress.epoch,
        "stage": progress.stage,
        "stage_rows": progress.stage_rows,
        "window": progress.place.to_json(),
        "offset": offset,
        "counters": progress.tally.to_json() | {"skipped": skipped},
    }


def _differences(state: Mapping[str, Any], fingerprint: dict[str, Any], inputs: Sequence[Input]) -> list[str]:
    then = {"rank": state["rank"], "world_size": state["world_size"], **_SINCE_VERSION_1, **state["recipe"]}
    now = {"rank": fingerprint["rank"], "world_size": fingerprint["world_size"], **fingerprint["recipe"]}
    found = [
        f"{name} was {then[name]!r} and is {now[name]!r}" for name in now if then.get(name, now[name]) != now[name]
    ]
    if len(state["files"]) != len(inputs):
        return [*found, f"there were {len(state['files'])} files and there are {len(inputs)}"]
    for number, (one, old, new) in enumerate(zip(inputs, state["files"], fingerprint["files"], strict=True), 1):
        if old != new:
            source, size, _ = old.split(":")
            change = "belonged to another source" if int(source) != one.source else "has other content or read options"
            if int(size) != one.file.size:
                change = f"had {size} bytes and has {one.file.size}"
            return [*found, f"file {number}, now {one.file.name}, {change}"]
        # A file may have moved without its seal, or have been sealed since.
        old_seal, seal = (side.get("seals", {}).get(str(number)) for side in (state, fingerprint))
        if old_seal and seal and old_seal != seal:
            return [*found, f"file {number}, now {one.file.name}, has other content: its seal has changed"]
    return found


def _load(state: Mapping[str, Any], shape: CounterSizes) -> tuple[Progress, int]:
    counters = state["counters"]
    if state["version"] < 3:
        counters = counters | {"by_file": [], "file_sizes": [], "wanted": []}
    if state["version"] < 2:
        state = {**state, "stage": 0, "stage_rows": 0}
        names = [name for name in shape.rules if name not in VIRIFORMAT_RULES]
        counters = counters | {"skipped": dict(zip(names, counters["skipped"], strict=False))}
    counters = counters | {"skipped": [counters["skipped"].get(name, 0) for name in shape.rules]}
    for name in ("epoch", "offset", "stage", "stage_rows"):
        if not isinstance(state[name], int) or state[name] < 0:
            raise ValueError(f"its {name} is not a count")
    progress = shape.start(state["stage"])
    progress.epoch, progress.stage_rows = state["epoch"], state["stage_rows"]
    progress.tally.load(counters)
    if state["plan"] == 1:  # Its tasks went through the files in another order, so they say nothing about ours.
        progress.place.rounds[:] = progress.epoch
        return progress, 0
    progress.place.load(state["window"])
    if state["plan"] < PLAN:  # The same tasks give other rows. Nothing is lost by beginning its window and tasks again.
        progress.place.used[:] = 0
        return progress, 0
    return progress, state["offset"]


class StateError(ValueError):
    """A state cannot be used for this stream."""


def restore(
    state: Mapping[str, Any], fingerprint: dict[str, Any], shape: CounterSizes, inputs: Sequence[Input]
) -> tuple[Progress, int]:
    """The progress at the start of the state's window, and the offset in that window."""
    if not isinstance(state, Mapping) or not all(isinstance(state.get(name), int) for name in ("version", "plan")):
        raise StateError("this is not a state from batches.state(): it has no version")
    if state["version"] > VERSION or state["plan"] > PLAN:
        raise StateError("the state is from a later version of datapipe; upgrade to resume from it")
    try:
        differences = _differences(state, fingerprint, inputs)
        place = None if differences else _load(state, shape)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise StateError(f"the state is damaged: {error!r}") from None
    if place is None:
        raise StateError(f"the state is from another stream: {'; '.join(differences)}")
    if state["plan"] < PLAN:
        start = f"at the start of epoch {state['epoch']}" if state["plan"] == 1 else f"{state['offset']} rows earlier"
        message = f"the state is from a version that ordered rows differently; resuming {start}"
        warnings.warn(message, DataWarning, stacklevel=4)
    return place
