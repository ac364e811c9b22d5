"""Where a run starts: at the model's own weights, at a checkpoint's, or where the same run stopped."""

import dataclasses
import json
from typing import Any

from datapipe.errors import DataError, RunError
from datapipe.features.king_buckets import NAME as KING_BUCKETS
from datapipe.features.sets import feature_encoder
from datapipe.io.paths import PathLike
from datapipe.network.shape import shape_of
from datapipe.stream.options import sources_of
from datapipe.training.distributed.federation import Federation
from datapipe.training.distributed.parameter_server import ParameterServer
from datapipe.training.model.checkpoint import Checkpoint, load_checkpoint
from datapipe.training.model.growth import grown
from datapipe.training.model.network import Loss, built_in_shape
from datapipe.training.model.optimiser import Optimiser, named_tensors
from datapipe.training.plan import TrainingJob

Mode = ParameterServer | Federation | None

_NOT_FLAGS = {"mode": "mode (--topology or --federated)", "clients": "number of clients"}


def _settings(job: TrainingJob, mode: Mode) -> dict[str, Any]:
    """What a resumed run must repeat, as JSON gives it back. The streams check the rest against their own states."""
    settings = {name: getattr(job.plan, name) for name in ("learning_rate", "schedule", "weight_decay", "holdout_rows")}
    settings |= {"batch_size": job.stream.batch_size, "mode": type(mode).__name__ if mode else "one machine"}
    if isinstance(job.loss, Loss):
        settings |= dataclasses.asdict(job.loss)
    if isinstance(mode, ParameterServer):
        settings |= {"topology": mode.topology.name, "workers": mode.topology.workers, "groups": mode.topology.groups}
    if isinstance(mode, Federation):
        settings |= {"clients": len(sources_of(job.stream)[0]), "local_steps": mode.local_steps}
    return dict(json.loads(json.dumps(settings)))


def _options(checkpoint: Checkpoint) -> dict[str, Any]:
    """Its settings, and the options that its network shows."""
    shape = shape_of(checkpoint.snapshot.weights)
    sizes = {name: value for name, value in shape._asdict().items() if name != "inputs"} if shape else {}
    return {"features": checkpoint.features, **sizes, **checkpoint.run["settings"]}


def _as_typed(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list | tuple):
        return (":" if name == "wdl" else ",").join(map(str, value)) or "none"
    return str(value)


def _check_same_options(saved: Checkpoint, fresh: Checkpoint, path: PathLike) -> None:
    before, differences = _options(saved), []
    for name, value in _options(fresh).items():
        if before.get(name, value) != value:
            option = _NOT_FLAGS.get(name, f"--{name.replace('_', '-')}")
            if name == "features" and KING_BUCKETS in saved.features + fresh.features:
                option = "--features or --king-buckets"
            differences.append(f"{option} was {_as_typed(name, before[name])}, not {_as_typed(name, value)}")
    if ("wdl" in before) != ("wdl" in fresh.run["settings"]):
        differences.append("loss was another function")
    if differences:
        raise RunError(f"{path}: does not fit this run: its {'; its '.join(differences)}; resume with the same options")


def fresh_start(job: TrainingJob, mode: Mode) -> Checkpoint:
    assert job.stream.features is not None
    run: dict[str, Any] = {"settings": _settings(job, mode), "metrics": [], "state": None}
    scale = job.loss.scale if isinstance(job.loss, Loss) else Loss.scale
    snapshot = Optimiser(named_tensors(job.model)).snapshot()
    return Checkpoint(snapshot, feature_encoder(job.stream.features).identity, run, scale)


def initialised_start(job: TrainingJob, mode: Mode, path: PathLike) -> Checkpoint:
    """A new run with a checkpoint's weights and optimiser, or with its network grown to this run's."""
    fresh, saved = fresh_start(job, mode), load_checkpoint(path)
    old, new, snapshot = shape_of(saved.snapshot.weights), built_in_shape(job.model), saved.snapshot
    if old and new and (old, saved.features) != (new, fresh.features):
        snapshot = grown(saved, path, old, fresh.features, new)
        saved = dataclasses.replace(saved, snapshot=snapshot, features=fresh.features)
    saved.check_fits(fresh, path, "this run's network")
    return dataclasses.replace(fresh, snapshot=snapshot)


def resumed_start(job: TrainingJob, mode: Mode, path: PathLike) -> Checkpoint:
    fresh, saved = fresh_start(job, mode), load_checkpoint(path)
    if not saved.run:
        raise DataError(f"{path}: a merged checkpoint has no run to resume; start one from it with --init")
    _check_same_options(saved, fresh, path)
    saved.check_fits(fresh, path, "this run's network")
    return saved
