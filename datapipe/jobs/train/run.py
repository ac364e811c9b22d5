"""Making the stream, network, plan and mode that the options of `train` ask for, and running them."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from datapipe.cluster.engine import open_engine
from datapipe.cluster.roles import Topology
from datapipe.errors import UsageError
from datapipe.features.choice import chosen_features
from datapipe.io.paths import PathLike
from datapipe.jobs.inputs import Inputs, files_read
from datapipe.jobs.train.data import training_stream, validation_positions, validation_sources
from datapipe.jobs.train.options import FederationOptions, LayerOptions, PlanOptions, ServerOptions, TrainOptions
from datapipe.network.exported import features_of
from datapipe.network.shape import shape_of
from datapipe.options import declared
from datapipe.training import Federation, Loss, Network, ParameterServer, Plan, Quantisation, train
from datapipe.training.folder import Folder
from datapipe.training.model.checkpoint import Checkpoint, load_checkpoint
from datapipe.training.plan import steps_in
from datapipe.training.run import StepListener
from datapipe.training.start import Mode


def _mode(options: TrainOptions, nodes: Mapping[str, str]) -> Mode:
    if options.federated:
        return Federation(**options.given_of(FederationOptions), nodes=nodes)
    if nodes:
        raise UsageError("--node needs --federated")
    if not (given := options.given_of(ServerOptions)):
        return None
    counts = {name: given.pop(name) for name in ("workers", "servers", "groups") if name in given}
    return ParameterServer(Topology(given.pop("topology", "sandblaster"), **counts), **given)


def _resumed_recipe(checkpoint: Checkpoint | None) -> Mapping[str, Any]:
    states = (checkpoint.run.get("state") or {}).get("streams", ()) if checkpoint else ()
    return next((state["recipe"] for state in states if state and "recipe" in state), {})


def train_as_given(
    inputs: Inputs,
    out: PathLike,
    options: TrainOptions,
    *,
    nodes: Mapping[str, str],
    progress_for: Callable[[int], StepListener],
) -> dict[str, Any]:
    """`nodes` has a Ray resource for some federated clients. `progress_for` is called with the run's steps.

    The steps of a resumed run need not be given again, nor the network of one that began with `init`.
    """
    mode, features = _mode(options, nodes), chosen_features(options.features, options.king_buckets, options.mirrored)
    checkpoint = load_checkpoint(out) if options.resume else load_checkpoint(options.init) if options.init else None
    resumed = checkpoint if options.resume else None
    layers, loss = options.given_of(LayerOptions), {"wdl": options.wdl, "scale": options.scale}
    if options.init and checkpoint and (shape := shape_of(checkpoint.snapshot.weights)):
        layers = {one.name: getattr(shape, one.name) for one in declared(LayerOptions)} | layers
        loss["scale"] = checkpoint.scale if options.scale is None else options.scale
        if features is None and options.recipe is None:
            features = features_of(checkpoint.features, None, options.init)

    stream = training_stream(inputs, options, features, _resumed_recipe(resumed))
    assert stream.features is not None
    steps = (resumed and resumed.run.get("steps")) or steps_in(stream) or Plan.steps
    plan = dataclasses.replace(Plan(steps=steps, threads=options.threads), **options.given_of(PlanOptions))
    parts: dict[str, Any] = {
        "model": Network(stream.features, seed=stream.seed, **layers),
        "loss": Loss(**{name: value for name, value in loss.items() if value is not None}),
        "quantisation": Quantisation(qa=options.qa, qb=options.qb),
        "validation": validation_positions(options),
    }
    if not options.resume:
        layout = [options.king_buckets] if isinstance(options.king_buckets, str) else []
        read = [*files_read(None, options), *validation_sources(options), *layout]
        Folder(out).check_start(stream, read, force=options.force)
    with contextlib.ExitStack() as cleanup:
        if options.engine == "ray" or options.address:
            parts["engine"] = cleanup.enter_context(open_engine(options.engine or "ray", options.address))
        parts |= {"init": options.init, "resume": options.resume, "force": options.force}
        return train(stream, out, plan=plan, mode=mode, progress=progress_for(plan.steps), **parts)
