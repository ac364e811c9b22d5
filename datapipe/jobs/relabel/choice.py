"""The scorer that a run's options name, and what depends on its kind."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from datapipe.board.positions import Positions
from datapipe.errors import UsageError
from datapipe.io.paths import PathLike
from datapipe.jobs.relabel.function import FunctionScorer
from datapipe.jobs.relabel.network import NetworkScorer
from datapipe.jobs.relabel.options import USUAL_NODES, RelabelOptions
from datapipe.jobs.relabel.scorer import Scorer
from datapipe.jobs.relabel.uci import UciScorer
from datapipe.network.description import description_path
from datapipe.network.exported import load_network, network_file


@dataclass(frozen=True)
class ScorerChoice:
    make: Callable[[], Scorer]
    rows_a_task: int
    workers: int | None
    """Unless the user says otherwise. None is one for each core."""
    scale: float | None = 1.0
    """The factor for its numbers, or None if that is to be fitted."""
    files: list[PathLike] = field(default_factory=list)
    """What it reads, and the output must not replace."""
    sees_labels: bool = False
    repeats_itself: bool = True


def chosen_scorer(
    options: RelabelOptions, function: Callable[[Positions], Any] | None, *, pass_over: bool
) -> ScorerChoice | None:
    """None for tablebases alone. With `pass_over`, a position that cannot be scored is no error."""
    named = sum(scorer is not None for scorer in (options.uci, options.network, function))
    if named > 1 or (not named and options.syzygy is None):
        raise UsageError("give either --uci or --network (or in Python a scorer), --syzygy, or both")
    if function is not None:
        if not callable(function):
            raise TypeError(f"scorer must be a function from positions to their scores, not {function!r}")
        # One worker, since a model uses all the cores or a GPU itself, and may not be safe in threads.
        make = functools.partial(FunctionScorer, function, pass_over)
        return ScorerChoice(make, FunctionScorer.ROWS_A_TASK, workers=1, sees_labels=True)
    if search := options.search(nodes=USUAL_NODES):
        return ScorerChoice(
            functools.partial(UciScorer, search, pass_over),
            UciScorer.ROWS_A_TASK,
            options.threads,
            options.uci_scale,
            files=[search.path, *search.options.values()],
            repeats_itself=all(value == "1" for name, value in search.options.items() if name.lower() == "threads"),
        )
    if options.network is not None:
        path = network_file(options.network)
        own_features = None if isinstance(options.features, str) else options.features  # No file can hold those.
        make_network = functools.partial(NetworkScorer, load_network(path, own_features, stated=options))
        return ScorerChoice(
            make_network, NetworkScorer.ROWS_A_TASK, options.threads, files=[path, description_path(path)]
        )
    if options.blend or options.unmask:
        raise UsageError(f"--{'blend' if options.blend else 'unmask'} needs --uci or --network")
    return None
