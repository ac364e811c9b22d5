"""The networks that a recipe trains, one for each seed."""

import dataclasses
import math
import statistics
import time
import warnings
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple, Self

from datapipe.errors import RunError
from datapipe.features.choice import chosen_features
from datapipe.features.sets import feature_encoder
from datapipe.files.identity import data_identity
from datapipe.files.source import Source
from datapipe.jobs.compare.judge import Judge
from datapipe.jobs.compare.options import ExperimentOptions, TrainingOptions
from datapipe.jobs.compare.saved import made_once, name_for, seed_from
from datapipe.jobs.play.accumulators import SearchWeights
from datapipe.jobs.play.pairs import load_weights, playable_layout
from datapipe.network.exported import FILE_NAME
from datapipe.options import declared
from datapipe.stream.iterator import window_report
from datapipe.stream.options import sources_of, stage_streams
from datapipe.stream.recipe import Stream

_CHECKPOINT_STEPS = 2000
_SECONDS_TO_FORECAST = 2.0  # After training for so long, the rate is known.


class OutOfTime(RunError):
    """Some work would not end in the time that is left."""


def training_settings(options: TrainingOptions) -> dict[str, Any]:
    """As plain data. The features are left out, because a stream's identity has them."""
    names = [one.name for one in declared(TrainingOptions) if one.heading == TrainingOptions.heading]
    return {name: getattr(options, name) for name in names} | {"wdl": options.wdl_ramp}


class Identities:
    """What decides a stream's batches, with a hash of all the bytes of its files. Each file is hashed once."""

    def __init__(self, threads: int | None) -> None:
        self._threads = threads
        self._contents: dict[Source, str] = {}

    def of(self, stream: Stream) -> list[Any]:
        """This opens the stream, so a mistake in it shows at once."""
        found = []
        for rows, stage in stage_streams(stream):
            files = [Source(source.path, format=source.format) for source in sources_of(stage)[0]]
            for file in files:
                if file not in self._contents:
                    self._contents[file] = data_identity(file)
            with stage.open(threads=self._threads) as batches:
                found.append([rows, batches.state(), [self._contents[file] for file in files]])
        return found


def read_for_each_row(stream: Stream, threads: int | None, state: Any = None) -> float:
    """Positions read for each row delivered, up to a state or else at the stream's start."""
    with stream.open(threads=threads, state=state) as batches:
        if state is None:
            next(batches)
        batches.report()  # This makes it find the state's window.
        counts = window_report(batches)  # A stream reads ahead, so only a share of its reading was needed.
    return counts["read"] / counts["delivered"]


class _Forecast:
    """Ends training as soon as its rate shows that it would take too long."""

    def __init__(self, steps: int, most_seconds: float) -> None:
        self._steps, self._most_seconds = steps, most_seconds
        self._start: tuple[int, float] | None = None

    def check(self, step: int) -> None:
        if self._start is None or self._start[0] == 0:  # The first step waits for the stream, and may compile.
            self._start = step, time.monotonic()
        steps_done, seconds = step - self._start[0], time.monotonic() - self._start[1]
        if steps_done and seconds > _SECONDS_TO_FORECAST:
            needed = seconds * (self._steps - self._start[0]) / steps_done
            if needed > max(self._most_seconds, seconds):
                raise OutOfTime(f"one network takes about {needed:,.0f} s; give more --minutes, or fewer --steps")


@dataclasses.dataclass(frozen=True)
class Training:
    """How one recipe's networks are trained. It holds no data, so it can be sent to another machine."""

    stream: Stream
    steps: int
    options: ExperimentOptions

    @classmethod
    def of(cls, recipe: Stream, options: ExperimentOptions, kept: Collection[str] = ()) -> Self:
        """The options replace the recipe's `batch_size` and `features`, unless `kept` names those.

        The number of rows is that of the options in any case.
        """
        features = chosen_features(options.features, options.king_buckets, options.mirrored) or "Chess768"
        shared: dict[str, Any] = {"batch_size": options.batch_size, "features": features}
        changes = {name: value for name, value in shared.items() if name not in kept}
        stream = dataclasses.replace(recipe, perspective="colour", **changes)
        if playable_layout(stream.features) is None:
            name = stream.features and feature_encoder(stream.features).name
            raise ValueError(f"games need Chess768 or king buckets as inputs, not {name}")
        return cls(stream, max(options.steps * options.batch_size // stream.batch_size, 1), options)

    def seeded_stream(self, number: int) -> Stream:
        return dataclasses.replace(self.stream, seed=seed_from(self.options.seed, self.stream.seed, number))

    def run(self, number: int, folder: Path, most_seconds: float = math.inf) -> None:
        """Train the network of one seed. All recipes start it from the same weights."""
        from datapipe.training import Loss, Network, Plan, train  # PyTorch takes seconds to load.
        from datapipe.training.folder import Folder

        options, stream, forecast = self.options, self.seeded_stream(number), _Forecast(self.steps, most_seconds)
        assert stream.features is not None
        model = Network(
            stream.features,
            hidden=options.hidden,
            buckets=options.buckets,
            factoriser=options.factoriser,
            seed=seed_from(options.seed, number),
        )
        plan = Plan(
            steps=self.steps,
            learning_rate=options.learning_rate,
            schedule=options.schedule,
            weight_decay=options.weight_decay,
            report_every=_CHECKPOINT_STEPS,
            holdout_rows=1,
            threads=options.threads,
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*holdout loss")  # The judge takes the place of a recipe's own holdout.
            train(
                stream,
                folder,
                model=model,
                loss=Loss(wdl=options.wdl_ramp, scale=options.scale),
                plan=plan,
                resume=Folder(folder).checkpoint.exists(),
                force=True,
                progress=lambda step, _: forecast.check(step),
            )


class JudgedNetwork(NamedTuple):
    path: Path
    weights: SearchWeights
    loss: float
    read: int
    """Positions that were read for the rows that it trained on."""
    seconds: float
    """What it took to train and to judge."""


def _timed(measure: Callable[[], float]) -> tuple[float, float]:
    began = time.monotonic()
    return measure(), time.monotonic() - began


class RecipeNetworks:
    """One recipe's networks in a comparison, in the order of their seeds."""

    def __init__(self, training: Training, identities: Identities, judge: Judge) -> None:
        self.training, self._judge = training, judge
        options = training.options
        settings = training_settings(options) | {"steps": training.steps}
        self.identity = name_for("recipe", identities.of(training.stream), settings, options.seed)
        self.networks: list[JudgedNetwork] = []

    @property
    def seconds_for_each(self) -> float:
        """The median, since the first network may have waited for the compiler."""
        return statistics.median_low(network.seconds for network in self.networks)

    def add_network(self, most_seconds: float) -> None:
        number, options = len(self.networks), self.training.options
        folder = Path(options.out, name_for("run", self.identity, number))
        network = folder / FILE_NAME
        read, training_seconds = made_once(
            folder / "read.json", lambda: _timed(lambda: self._train(number, folder, most_seconds))
        )
        for checkpoint in folder.glob("*.safetensors"):  # They are most of the folder, and only served to resume.
            checkpoint.unlink()
        loss, judging_seconds = made_once(
            folder / f"{name_for('loss', self._judge.identity)}.json",
            lambda: _timed(lambda: self._judge.loss(network, options.wdl_ramp[1], options.scale)),
        )
        seconds = training_seconds + judging_seconds
        self.networks.append(JudgedNetwork(network, load_weights(network), loss, read, seconds))

    def _train(self, number: int, folder: Path, most_seconds: float) -> int:
        """Return the positions read."""
        from datapipe.training.model.checkpoint import load_checkpoint

        self.training.run(number, folder, most_seconds)
        checkpoint = load_checkpoint(folder)
        (state,) = checkpoint.run["state"]["streams"]
        stream, threads = self.training.seeded_stream(number), self.training.options.threads
        return round(checkpoint.snapshot.positions * read_for_each_row(stream, threads, state))
