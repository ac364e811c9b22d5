"""The files of a run."""

import contextlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from datapipe.atomic import whole_file
from datapipe.errors import DataError, RunError
from datapipe.files.guard import check_outputs
from datapipe.files.source import Source
from datapipe.io.paths import PathLike
from datapipe.network import exported
from datapipe.network.description import description_path
from datapipe.plotting import figure
from datapipe.stream.options import sources_of, stage_streams
from datapipe.stream.recipe import Stream
from datapipe.training.model import checkpoint

_NUMBERED = re.compile(r"checkpoint-[0-9]+\.safetensors")
_PARTIAL = re.compile(r"\.(.+)\.[0-9a-f]+\.partial")
_CURVES = {
    "loss": "training",
    "holdout_loss": "holdout (does not compare across recipes)",
    "validation_loss": "validation",
}


class Folder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.checkpoint = self.path / checkpoint.FILE_NAME
        self.best = self.path / "best.safetensors"
        self.metrics = self.path / "metrics.jsonl"
        self.plot = self.path / "loss.png"
        self.network = self.path / exported.FILE_NAME
        self.description = description_path(self.network)
        self.recipe = self.path / "recipe.toml"

    def _named(self) -> dict[str, Path]:
        names = ("checkpoint", "best", "metrics", "plot", "network", "description", "recipe")
        return {name: getattr(self, name) for name in names}

    def _numbered(self) -> list[Path]:
        return sorted(path for path in self.path.glob("checkpoint-*") if _NUMBERED.fullmatch(path.name))

    def files(self) -> dict[str, str]:
        """Those that exist, but for numbered checkpoints."""
        return {name: str(path) for name, path in self._named().items() if path.exists()}

    def _holds_recipe(self, stream: Stream) -> bool:
        try:
            return Stream.load(self.recipe) == stream
        except (DataError, OSError):
            return False

    def check_start(self, stream: Stream, inputs: Iterable[PathLike | Source], *, force: bool) -> None:
        """Refuse a new run that would replace another without `force`, or in any case a file that it reads.

        The user's own recipe may already lie where the run would store it.
        """
        found = self.files()
        if "recipe" in found and self._holds_recipe(stream):
            del found["recipe"]
        replaced = [*map(Path, found.values()), *self._numbered()]
        if replaced and not force:
            raise RunError(f"{replaced[0]} exists: --resume goes on with that run, and --force replaces it")
        sources = [source for _, stage in stage_streams(stream) for source in sources_of(stage)[0]]
        check_outputs(replaced, [*sources, *inputs], force=True)

    def clear_partial_files(self) -> None:
        """Those that a killed run was writing."""
        ours = {path.name for path in self._named().values()}
        for path in self.path.glob(".*.partial"):
            if (named := _PARTIAL.fullmatch(path.name)) and (named[1] in ours or _NUMBERED.fullmatch(named[1])):
                path.unlink(missing_ok=True)

    def begin(self, stream: Stream) -> None:
        """Remove what a replaced run has that the first `save` does not write again, and store the recipe."""
        self.path.mkdir(parents=True, exist_ok=True)
        for path in (self.best, *self._numbered()):
            path.unlink(missing_ok=True)
        if not self._holds_recipe(stream):
            self.recipe.unlink(missing_ok=True)
            with contextlib.suppress(ValueError):  # A recipe cannot hold a stream that has functions of the user's.
                stream.save(self.recipe)

    def save(self, saved: checkpoint.Checkpoint, *, best: bool, numbered: bool) -> None:
        """The metrics come from the checkpoint, so a resumed run neither repeats a line nor skips one.

        The copies are written first: if the run is killed before the checkpoint, it makes them again when it resumes.
        """
        metrics = saved.run["metrics"]
        copies = [self.best] if best else []
        if numbered:
            copies.append(self.path / f"checkpoint-{metrics[-1]['step']}.safetensors")
        saved.save(*copies, self.checkpoint)
        self.write_metrics(metrics)
        for stale in (self.plot, self.network, self.description):
            stale.unlink(missing_ok=True)

    def write_metrics(self, metrics: list[dict[str, Any]]) -> None:
        with whole_file(self.metrics) as file:
            file.writelines(f"{json.dumps(line)}\n".encode() for line in metrics)

    def draw(self, metrics: list[dict[str, Any]]) -> None:
        with figure(self.plot) as drawing:
            axes = drawing.subplots()
            for key, label in _CURVES.items():
                if lines := [line for line in metrics if line.get(key) is not None]:
                    axes.plot([line["step"] for line in lines], [line[key] for line in lines], ".-", label=label)
            axes.set(xlabel="step", ylabel="loss")
            axes.legend()
