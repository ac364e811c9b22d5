"""The function behind `datapipe evaluate`."""

import dataclasses
from typing import Any

from datapipe.board.positions import Positions
from datapipe.errors import DataError, UsageError
from datapipe.io.paths import PathLike
from datapipe.jobs.evaluate.losses import load_evaluator, measure_loss
from datapipe.jobs.evaluate.options import EvaluateOptions
from datapipe.jobs.inputs import Inputs, one_stage_of
from datapipe.progress import Meter, ShowProgress
from datapipe.stream.options import sources_of

_BATCH_SIZE = 16384


def evaluate(
    network: PathLike, inputs: Inputs = None, *, progress: ShowProgress = None, **keywords: Any
) -> dict[str, Any]:
    """A network's loss on the inputs, or its score for `fen`. The keywords are the flags of `datapipe evaluate`."""
    options = EvaluateOptions.from_keywords(keywords)
    if options.fen is not None:
        if inputs or options.recipe:
            raise UsageError("give either --fen or data to read, not both")
        position = Positions.from_fens([options.fen])
        return {
            "fen": position.fens()[0],
            "score": round(load_evaluator(network, options).evaluate(position)[0].item(), 2),
        }
    stream = one_stage_of(inputs, options)
    stream = dataclasses.replace(stream, features=None, perspective="colour", batch_size=_BATCH_SIZE)
    evaluator = load_evaluator(network, options)
    with stream.open(threads=options.threads, epochs=1) as batches, Meter(progress) as meter:
        report = measure_loss(evaluator, batches, options.wdl, options.scale, meter.advance)
    if not report["positions"]:
        names = ", ".join(source.name for source in sources_of(stream)[0])
        raise DataError(f"{names}: no position has a score or a result, so there is no loss to measure")
    return report
