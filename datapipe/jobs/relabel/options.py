"""The options of `relabel`, and those for a UCI engine, which `audit` takes too."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from datapipe.jobs.options import EngineOptions, InputOptions, WritingOptions
from datapipe.network.options import NetworkOptions
from datapipe.options import CommandOptions, option
from datapipe.runtime.pool import MAX_THREADS

USUAL_SCALE = 2.08  # Turns centipawns into nnue-pytorch's units.
USUAL_NODES = 5000


@dataclass(frozen=True, kw_only=True)
class UciSearch:
    """An engine, and how it searches each position."""

    path: str
    nodes: int | None = None
    depth: int | None = None
    options: dict[str, str]
    timeout: float
    """The seconds after which a start or a search counts as hung."""


def _name_and_value(setting: object) -> tuple[str, str]:
    name, equals, value = str(setting).partition("=")
    if not (name.strip() and equals and str(setting).isprintable()):
        raise ValueError(f"--uci-option must be NAME=VALUE, as in Hash=64, not {setting!r}")
    return name.strip(), value.strip()


@dataclass(frozen=True, kw_only=True)
class UciOptions(CommandOptions):
    """In Python, `uci_option` may be a dictionary."""

    heading: ClassVar[str] = "UCI engine"

    uci: str | None = option(None, f"score with this engine; without a limit it searches {USUAL_NODES:,} nodes", "PATH")
    nodes: int | None = option(None, "search each position for so many nodes", "N", least=1)
    depth: int | None = option(None, "search each position to this depth", "N", least=1)
    uci_option: Any = option((), "set one of the engine's options", "NAME=VALUE", repeated=True)
    uci_scale: float | None = option(None, f"multiply its centipawns ({USUAL_SCALE})", "X", least=0.001, most=1000)
    timeout: float = option(60.0, "restart an engine that takes longer over a position", "S", least=0.1, most=1_000_000)

    def __post_init__(self) -> None:
        if isinstance(self.uci_option, Mapping):
            object.__setattr__(self, "uci_option", [f"{name}={value}" for name, value in self.uci_option.items()])
        super().__post_init__()
        for setting in self.uci_option:
            _name_and_value(setting)
        for name in ("nodes", "depth", "uci_option", "uci_scale", "timeout"):
            if self.uci is None and getattr(self, name) != getattr(UciOptions, name):
                raise ValueError(f"--{name.replace('_', '-')} needs --uci")

    def search(self, **usual_limit: int) -> UciSearch | None:
        """None without `uci`."""
        if self.uci is None:
            return None
        limit = {name: value for name in ("nodes", "depth") if (value := getattr(self, name))} or usual_limit
        # Ray's workers may start in another folder. A path that leads nowhere here may still do so on their nodes.
        found = self.uci if os.path.isfile(self.uci) else shutil.which(self.uci)
        path = os.path.abspath(found) if found else self.uci
        return UciSearch(path=path, options=dict(map(_name_and_value, self.uci_option)), timeout=self.timeout, **limit)


@dataclass(frozen=True, kw_only=True)
class RelabelOptions(EngineOptions, InputOptions, NetworkOptions, UciOptions, WritingOptions):
    network: str | None = option(None, "score with this network: a run's folder, or its network.bin", "PATH")
    syzygy: str | None = option(None, "correct the results with the Syzygy tables in this folder", "FOLDER")
    unmask: bool = option(False, "also score the positions without a score in a file that has scores")
    uci_scale: float | None = option(
        None, f"multiply its centipawns (fitted to the old scores, or else {USUAL_SCALE})", "X", least=0.001, most=1000
    )
    seed: int = option(0, "seeds the sample on which --uci-scale is fitted", "N")
    blend: float = option(0.0, "the old score's share in the new one", "SHARE", least=0, most=1)
    workers: int | None = option(None, "engines that run at once (one for each core)", "N", least=1, most=MAX_THREADS)
    force: bool = option(False, "replace OUT, and discard saved scores that were found with other settings")
