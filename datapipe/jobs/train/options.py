"""The options of `train`. One whose default is None takes the library's, or a checkpoint's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from datapipe.cluster.roles import TOPOLOGIES
from datapipe.jobs.export.options import QuantisationOptions
from datapipe.jobs.options import EngineOptions, RecipeOptions, SamplingOptions, WeightOptions
from datapipe.network.options import FeatureOptions
from datapipe.options import CommandOptions, declared, option

BATCH_SIZE = 2048


@dataclass(frozen=True, kw_only=True)
class LayerOptions(CommandOptions):
    heading: ClassVar[str] = "network"

    factoriser: bool = option(False, "add rows that all king buckets share")
    hidden: int | None = option(None, "width of each accumulator (128)", "N", least=1)
    dense: str | Sequence[int] | None = option(None, "widths of further layers after the accumulators (none)", "N,N")
    buckets: int | None = option(None, "outputs, chosen by piece count (8)", "N", least=1)


@dataclass(frozen=True, kw_only=True)
class PlanOptions(CommandOptions):
    heading: ClassVar[str] = "training"

    steps: int | None = option(None, "batches for each worker (2000, or all of a recipe that ends)", "N", least=1)
    learning_rate: float | None = option(None, "AdamW's highest rate (0.004)", "X")
    schedule: str | None = option(None, "how the rate falls (root)", choices=("root", "cosine", "constant"))
    weight_decay: float | None = option(None, "AdamW's (0.01)", "X")
    report_every: int | None = option(None, "steps between checkpoints (steps / 20, from 10 to 1000)", "N", least=1)
    keep_every: int | None = option(None, "steps between numbered checkpoints, which stay (none)", "N", least=1)
    holdout_rows: int | None = option(None, "the most held-out positions to judge by (32768)", "N", least=1)


@dataclass(frozen=True, kw_only=True)
class ServerOptions(CommandOptions):
    heading: ClassVar[str] = "parameter server"

    topology: str | None = option(None, "how workers and servers are arranged", choices=tuple(TOPOLOGIES))
    workers: int | None = option(None, "in each group (1)", "N", least=1)
    servers: int | None = option(None, "for each copy of the model (1; allreduce: one a worker)", "N", least=1)
    groups: int | None = option(None, "of workers, in downpour and hogwild (2)", "N", least=1)
    staleness: int | None = option(None, "steps that a group may be ahead; 0 is lockstep (no bound)", "N")
    average_every: int | None = option(None, "steps between averages of hogwild's copies (10)", "N", least=1)


@dataclass(frozen=True, kw_only=True)
class FederationOptions(CommandOptions):
    heading: ClassVar[str] = "federation"

    local_steps: int | None = option(None, "a client's steps in a round (10)", "N", least=1)
    sampler: str | None = option(
        None, "how idle clients are chosen (uniform)", choices=("uniform", "group", "responsive")
    )
    per_round: int | None = option(None, "clients chosen (uniform: all; otherwise half)", "N", least=1)
    quorum: int | None = option(None, "end a round once N have answered", "N", least=1)
    round_seconds: float | None = option(None, "end a round after this time", "S")
    max_late: int | None = option(None, "drop an update that is more rounds late (4)", "N")


@dataclass(frozen=True, kw_only=True)
class TrainOptions(
    SamplingOptions,
    WeightOptions,
    RecipeOptions,
    EngineOptions,
    QuantisationOptions,
    FederationOptions,
    ServerOptions,
    PlanOptions,
    LayerOptions,
    FeatureOptions,
):
    heading: ClassVar[str] = "training"

    resume: bool = option(False, "go on from DIR's checkpoint; give the same options again")
    force: bool = option(False, "replace the run in DIR")
    init: str | None = option(
        None, "start from it; --buckets, --king-buckets and --factoriser may grow it", "CHECKPOINT"
    )
    federated: bool = option(False, "each of FILES is a client, whose data stays where it is")
    batch_size: int | None = option(None, f"positions in each batch ({BATCH_SIZE})", "N", least=1)
    wdl: Any = option(None, "the result's share of the target, or FIRST:LAST for a ramp (0.25)", "SHARE")
    scale: float | None = option(None, "win probability is sigmoid(score / SCORE) (400)", "SCORE")
    holdout: float = option(0.05, "games kept out of training, unless the rows are shuffled", "SHARE")
    validation: Sequence[str] = option((), "also report the loss on these, and pick the best checkpoint by it", "FILES")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resume and self.force:
            raise ValueError("--force is not allowed with --resume")
        for name in self.given_of(ServerOptions if self.federated else FederationOptions):
            raise ValueError(
                f"--{name.replace('_', '-')} {'does not go with' if self.federated else 'needs'} --federated"
            )
        if isinstance(self.dense, str):
            widths = [width.strip() for width in self.dense.split(",")]
            if not all(width.isdecimal() and int(width) for width in widths):
                raise ValueError(f"--dense must be whole numbers of at least 1, with commas; not {self.dense!r}")
            object.__setattr__(self, "dense", tuple(map(int, widths)))
        if isinstance(self.wdl, str):
            object.__setattr__(self, "wdl", _shares(self.wdl))

    def given_of(self, group: type) -> dict[str, Any]:
        """The options of one group that the user gave."""
        return {one.name: getattr(self, one.name) for one in declared(group) if one.name in self.given}


def _shares(text: str) -> float | tuple[float, ...]:
    try:
        shares = tuple(map(float, text.split(":")))
    except ValueError:
        raise ValueError(f"--wdl must be a share, or a first and a last as in 0.1:0.5; not {text!r}") from None
    return shares if len(shares) > 1 else shares[0]
