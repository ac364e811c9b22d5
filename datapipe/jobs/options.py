"""The groups of options that several commands share. A command's own class inherits those that it takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from datapipe.cluster.engine import ENGINES
from datapipe.formats.options import ReadOptions
from datapipe.formats.table import SUFFIXES, check_format_name
from datapipe.options import CommandOptions, option
from datapipe.plotting import check_plot
from datapipe.runtime.pool import MAX_THREADS


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(ReadOptions, CommandOptions):
    heading: ClassVar[str] = "reading"

    format: str | None = option(None, f"override the inputs' suffixes: {', '.join(SUFFIXES)}", "FORMAT", flag="--from")
    on_error: str = option("raise", "stop at damage, or pass over it", choices=("raise", "skip"))
    threads: int | None = option(None, "worker threads (one for each core, up to 32)", "N", least=1, most=MAX_THREADS)


@dataclass(frozen=True, kw_only=True)
class RecipeOptions(ReadingOptions):
    """For the functions of `jobs.inputs`. An option with the name of a field of `Stream` or `Match` sets that field."""

    heading: ClassVar[str] = "recipe"

    recipe: Any = option(None, "take the inputs and options from a TOML file; flags override it", "FILE")
    """In Python, it may be a `Stream`."""
    where: str | None = option(None, "keep what it is true of: 'abs(score) < 2000 and ply > 8'", "EXPRESSION")


@dataclass(frozen=True, kw_only=True)
class InputOptions(RecipeOptions):
    """For a command that makes one pass over its inputs."""

    heading: ClassVar[str] = "recipe"

    stage: int | None = option(None, "which of the recipe's stages to use (1)", "N", least=1)


@dataclass(frozen=True, kw_only=True)
class WeightOptions(CommandOptions):
    heading: ClassVar[str] = "recipe"

    weights: str | Sequence[float] | None = option(None, "each input's share of the positions read (by size)", "W,W")


@dataclass(frozen=True, kw_only=True)
class SkipOptions(CommandOptions):
    heading: ClassVar[str] = "sampling"

    skip: Any = option(
        "default",
        "a preset (default, heavy, viriformat, viriformat=FILE, none), single rules, or both: heavy,random=3",
        "RULES",
    )
    pawn: float | str = option(208, "a pawn's worth in the inputs' scores, for result_mismatch; or fit", "N")


@dataclass(frozen=True, kw_only=True)
class SamplingOptions(SkipOptions):
    """In Python, `skip` may be a `Skip`, and `match` a `Match`."""

    heading: ClassVar[str] = "sampling"

    match: Any = option(
        "default", "default, heavy, parabola, uniform, none, or a data file whose distribution to copy", "TARGET"
    )
    key: Any = option(
        "piece_count",
        "what to match: piece_count, ply, score, result, material, phase or king_bucket; several with commas",
    )
    mix: str | None = option(
        None,
        "aim at the target itself (exact), or at what nnue-pytorch's loader delivers for it",
        choices=("exact", "nnue-pytorch"),
    )
    tolerance: float = option(0.01, "share of the rows that may be in the wrong bin", "D")
    max_copies: int = option(2, "times a scarce row may be taken", "N", least=1)
    min_keep: float = option(0.02, "least share of the unskipped rows to deliver", "SHARE")
    seed: int = option(0, "seeds every random choice", "N")


@dataclass(frozen=True, kw_only=True)
class ForceOptions(CommandOptions):
    force: bool = option(False, "replace outputs that exist")


@dataclass(frozen=True, kw_only=True)
class WritingOptions(ForceOptions):
    to: str | None = option(None, "override the output's suffix, as in plain or plain.zst", "FORMAT")
    drop_unfit: bool = option(False, "leave out what the output cannot hold, and count it")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.to is not None:
            check_format_name(self.to)


@dataclass(frozen=True, kw_only=True)
class PlotOptions(ForceOptions):
    plot: str | None = option(None, "draw the result, as .png, .svg or .pdf", "FILE")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.plot is not None:
            check_plot(self.plot)


@dataclass(frozen=True, kw_only=True)
class EngineOptions(CommandOptions):
    heading: ClassVar[str] = "engine"

    engine: str | None = option(None, "run the roles in this process (local), or as Ray actors", choices=ENGINES)
    address: str | None = option(
        None, "a Ray cluster to join; without it, ray starts a private one on loopback", "HOST:PORT"
    )
