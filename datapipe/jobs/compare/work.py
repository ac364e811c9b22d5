"""The networks and the games of a comparison. Each is kept in a folder, and made only if it is not there.

A file's name holds a hash of all that its content depends on, so a changed recipe, data file or option never meets an
earlier result.
"""

import dataclasses
import hashlib
import json
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from datapipe import __version__
from datapipe.atomic import whole_file
from datapipe.errors import DataError
from datapipe.jobs.compare.options import CompareOptions
from datapipe.jobs.play.game import Opening
from datapipe.jobs.play.pairs import Results, load_weights, play_pairs
from datapipe.stream.iterator import window_report
from datapipe.stream.options import stage_streams
from datapipe.stream.recipe import Stream
from datapipe.training import Network, Plan, train
from datapipe.training.folder import Folder
from datapipe.training.model.checkpoint import load_checkpoint

VERSION = 1
"""Of the folder. It is part of every hash: raise it when training or the search comes to give other results."""
_CHECKPOINT_STEPS = 2000
_LEARNING_RATE = 0.01  # Above that of `train`, under which a run of a hundred steps learns too little to play.


class Trained(NamedTuple):
    network: Path
    read: int
    """Positions that were read for the rows that it trained on."""


def _hash(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:15]


def _kept(path: Path, make: Callable[[], Any]) -> Any:
    if not path.exists():
        text = json.dumps(make())
        with whole_file(path) as file:
            file.write(text.encode())
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise DataError(f"{path}: is damaged; delete it, and that part of the work is done again") from None


class Arm:
    """One recipe under the shared settings. Making it opens the recipe's files, so that a mistake shows at once."""

    def __init__(self, recipe: Stream, settings: CompareOptions, folder: Path) -> None:
        self._settings, self._folder = settings, folder
        self._stream = dataclasses.replace(
            recipe, batch_size=settings.batch_size, features=settings.features, perspective="colour"
        )
        self._fingerprints = []
        for rows, stage in stage_streams(self._stream):
            with stage.open(threads=settings.threads) as batches:
                self._fingerprints.append((rows, batches.state()))

    def trained(self, number: int) -> Trained:
        """The network of one seed. Recipes with the same `seed` start from the same weights."""
        settings = self._settings
        seed = int(_hash(settings.seed, self._stream.seed, number), 16)
        name = _hash(VERSION, __version__, self._fingerprints, seed, settings.steps, settings.hidden)
        run = Folder(self._folder / f"run-{name}")
        read = _kept(run.path / "read.json", lambda: self._train(dataclasses.replace(self._stream, seed=seed), run))
        return Trained(run.network, read)

    def _train(self, stream: Stream, run: Folder) -> int:
        settings = self._settings
        model = Network(settings.features, hidden=settings.hidden, seed=stream.seed)
        plan = Plan(
            steps=settings.steps,
            learning_rate=_LEARNING_RATE,
            schedule="cosine",
            report_every=_CHECKPOINT_STEPS,
            holdout_rows=1,
            threads=settings.threads,
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*holdout loss")  # The judge takes the place of a recipe's own holdout.
            train(stream, run.path, model=model, plan=plan, resume=run.checkpoint.exists(), force=True)
        (state,) = load_checkpoint(run.checkpoint).run["state"]["streams"]
        with stream.open(threads=settings.threads, state=state) as batches:
            batches.report()  # This makes it find the state's window.
            counts = window_report(batches)  # A stream reads ahead, so only a share of its reading was needed.
        return round(counts["read"] * settings.steps * settings.batch_size / counts["delivered"])


def pair_scores(
    first: Path, second: Path, openings: Sequence[Opening], settings: CompareOptions, folder: Path
) -> list[float]:
    """The first network's share of the points in each pair of games."""

    def play() -> list[float]:
        results = Results()
        for pair in play_pairs(load_weights(first), load_weights(second), openings, settings.nodes, settings.threads):
            results.add(pair)
        return results.pair_scores

    networks = [hashlib.sha256(network.read_bytes()).hexdigest() for network in (first, second)]
    starts = [(opening.start.tolist(), opening.random_plies, opening.seed) for opening in openings]
    return _kept(folder / f"games-{_hash(VERSION, __version__, networks, starts, settings.nodes)}.json", play)
