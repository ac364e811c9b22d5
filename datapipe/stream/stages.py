"""A stream's windows, through one stage after another. A stream without stages is its own one stage."""

from collections.abc import Generator, Sequence

from datapipe.io.damage import Damage
from datapipe.runtime.arena import Arena
from datapipe.stream.batching.window import Window
from datapipe.stream.progress import Progress
from datapipe.stream.reading.mixer import OpenStage
from datapipe.stream.window_maker import WindowMaker


def staged_windows(
    stages: Sequence[tuple[int | None, OpenStage]], progress: Progress, arena: Arena, *, rank: int, epochs: int | None
) -> Generator[Window | None, None, None]:
    """Each stage comes with its rows, or with None if it has no end. See `WindowMaker.windows`."""
    damage = Damage(stages[0][1].stream.on_error)
    damage.ranges, damage.bytes = progress.tally.lost_ranges, progress.tally.lost_bytes
    for number, (rows, stage) in list(enumerate(stages))[progress.stage :]:
        if number > progress.stage:
            progress.next_stage(stage.rule_filter.key.size, stage.rule_filter.bin_sets)
        yield from WindowMaker(stage, progress, damage, arena, rank=rank, rows=rows, epochs=epochs).windows()
        if progress.stage_rows != rows:  # The epochs have ended first.
            return
