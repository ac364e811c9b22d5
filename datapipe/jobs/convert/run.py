"""`convert`: check the options against each other, run the steps, write, and report."""

import contextlib
import dataclasses
import itertools
import os
import tempfile
from collections import Counter
from typing import Any

from datapipe.board.record import fields
from datapipe.errors import RunError, UsageError
from datapipe.files.file import DataFile
from datapipe.files.guard import Guard, is_stream
from datapipe.files.needs import unusable_files
from datapipe.files.outputs import Outputs, tagged
from datapipe.files.preview import holdout_unit
from datapipe.files.source import Source
from datapipe.files.write import listed_counts
from datapipe.formats.table import identify
from datapipe.io.damage import warn
from datapipe.io.paths import PathLike
from datapipe.jobs.convert.masking import MASKED_FORMATS
from datapipe.jobs.convert.options import ConvertOptions
from datapipe.jobs.convert.parts import Parts
from datapipe.jobs.convert.piles import Workspace
from datapipe.jobs.convert.steps import HELD_OUT, Steps
from datapipe.jobs.inputs import Inputs, files_read, filtered_sources, one_stage_of, open_inputs
from datapipe.progress import ShowProgress
from datapipe.rules.skip import as_skip
from datapipe.stream.match import as_match
from datapipe.stream.options import sources_of
from datapipe.stream.reading.needs import needs_of
from datapipe.stream.recipe import Stream


def convert(
    inputs: Inputs = None, out: PathLike | None = None, *, progress: ShowProgress = None, **keywords: Any
) -> dict[str, Any]:
    """Convert, filter, shuffle or split data files, as `datapipe convert` does. The keywords are its flags."""
    options = ConvertOptions.from_keywords(keywords)
    if out is None or not (inputs or options.recipe):
        raise UsageError("name the files to read, or a --recipe, and then OUT, the file to write")
    out = os.fspath(out)
    if options.part_size and is_stream(out):
        raise UsageError("--part-size needs a file name for the output")
    stream = one_stage_of(inputs, options)
    if (match := as_match(stream.match)) and match.mode != "pick":
        raise UsageError('a file cannot hold weights, so the recipe\'s match needs mode = "pick"; or give --match none')
    if options.mask:
        _check_mask(options, stream, out)
    options = dataclasses.replace(options, holdout_out=_holdout_out(options, out, stream.holdout))
    files = open_inputs(_sources(stream))
    unusable = [] if options.mask else _unusable_files(files, stream)
    if options.interleave and any(file.is_pipe for file in files):
        raise UsageError("--interleave goes by the inputs' sizes, and a pipe has none")
    # The system's temporary folder is often small, or in memory, so it is the last choice.
    beside = tempfile.gettempdir() if is_stream(out) else os.path.dirname(os.path.realpath(out))
    workspace = Workspace(options.memory << 20, options.temp_dir or beside)
    try:
        with Steps(files, stream, options, workspace, progress) as steps:
            report = _write(steps, out, options, Guard(files_read(stream, options), force=options.force))
    except MemoryError:
        raise RunError("out of memory; try a smaller --memory, or fewer --threads") from None
    first = report["outputs"][0]
    if not first["positions"] and (cause := _why_empty(report, files)):
        warn([f"{first['path']}: no position was written: {cause}"])
    elif report["masked"] and report["masked"] >= report["written"]:
        warn([f"{first['path']}: every position is masked"])
    holdout = holdout_unit(files) if stream.holdout else None
    return report | {"files": [file.name for file in files], "holdout": holdout, "unusable_files": unusable}


def _unusable_files(files: list[DataFile], stream: Stream) -> list[dict[str, str]]:
    """Beside other files, one that lacks a needed label would be lost unseen. Alone, it gives an empty output."""
    if len(files) == 1:
        return []
    sources = [list(group) for _, group in itertools.groupby(files, lambda file: file.source)]
    found = [file for source in sources for file in unusable_files(source, needs_of(stream))]
    warn([file.warning for file in found])
    return [file.report for file in found]


def _check_mask(options: ConvertOptions, stream: Stream, out: str) -> None:
    for path in filter(None, (out, options.holdout_out)):
        if (name := identify(path, options.to, flag="--to")[0]) not in MASKED_FORMATS:
            raise UsageError(f"--mask is for the formats {', '.join(MASKED_FORMATS)}; in {name} it would gain nothing")
    match, has_where = as_match(stream.match), any(source.where for source in filtered_sources(stream))
    if match and match.max_copies > 1:
        raise UsageError("--mask cannot repeat a position, which this match may do: give --max-copies 1")
    if not (match or has_where or stream.skip != as_skip("none")):
        raise UsageError("--mask needs --where, --skip or --match, to say which positions to mask")


def _holdout_out(options: ConvertOptions, out: str, share: float) -> str | None:
    """A recipe's holdout gets a file only if an option asks for one."""
    if not (options.holdout or options.holdout_out):
        return None
    if not 0 < share < 1:
        raise UsageError(f"--holdout must be a share above 0 and below 1, not {share:g}")
    if not options.holdout_out and is_stream(out):
        raise UsageError("name a file for the held-out games with --holdout-out")
    path = options.holdout_out or tagged(out, "holdout")
    if os.path.realpath(path) == os.path.realpath(out):
        raise UsageError("--holdout-out must not be the output itself")
    return path


def _sources(stream: Stream) -> list[Source]:
    sources, weights = sources_of(stream)
    if weights is None:
        return list(sources)
    if len(sources) > 1:
        warn(["convert reads each source once, whatever its weight above 0"])
    return [source for source, weight in zip(sources, weights, strict=True) if weight]


def _write(steps: Steps, out: str, options: ConvertOptions, guard: Guard) -> dict[str, Any]:
    """Return the report."""
    outputs = Outputs(
        guard, format=options.to, lossy=options.lossy, drop_unfit=options.drop_unfit, threads=options.threads
    )
    with outputs, contextlib.ExitStack() as stack:
        parts = stack.enter_context(Parts(outputs, out, options.part_size)) if options.part_size else None
        main = parts or stack.enter_context(outputs.open(out))
        holdout = stack.enter_context(outputs.open(options.holdout_out)) if options.holdout_out else None
        kept = 0
        for rows in steps.rows():
            kept += len(rows)
            steps.meter.note(f"{kept:,} positions written")
            if holdout:
                held = fields(rows)["flags"] >= HELD_OUT
                fields(rows)["flags"] &= HELD_OUT - 1
                holdout.add(rows[held])
                rows = rows[~held]
            main.add(rows)

    if parts:
        parts.remove_stale()
    written = sorted(outputs.written, key=lambda output: output["path"] == options.holdout_out)
    if parts and (stale := sorted({*parts.on_disk()} - {output["path"] for output in written})):
        warn([f"{stale[0]} is named like a part, but is not one of this run's"])
    return {
        "read": steps.scan.read,
        "written": sum(output["positions"] for output in written),
        "left_out": dict(steps.scan.left_out),
        "duplicates": steps.duplicates if options.dedup else None,
        "masked": steps.masked if options.mask else None,
        "filter": steps.filter.report() if steps.filter else None,
        "reached_limit": kept - steps.masked == options.limit,
        "lost": steps.scan.lost,
        "changes": dict(sum((Counter(output["changes"]) for output in written), steps.scan.changes)),
        "outputs": written,
    }


def _why_empty(report: dict[str, Any], files: list[DataFile]) -> str:
    """Why the first output has no position; nothing if the inputs are empty too."""
    if not report["read"]:
        if report["lost"]["ranges"]:
            return "all that the inputs hold was passed over as damage"
        if report["changes"]:
            return f"none could be read: {listed_counts(report['changes'])}"
        has_games = any(file.format_name in ("pgn", "viri") and file.size and not file.compression for file in files)
        return "a game gives a position for each move, and no game has a move" if has_games else ""

    losses = {f"--{option}": count for option, count in report["left_out"].items()}
    if filtered := report["filter"]:
        losses |= {f"the skip rule {rule}": count for rule, count in filtered["skipped"].items()}
        losses["the match"] = filtered["read"] - sum(filtered["skipped"].values()) - filtered["delivered"]
    losses["--holdout"] = losses.get("--holdout") or report["written"]
    losses["--dedup"] = report["duplicates"] or 0
    causes = [f"{step} took out {count:,}" for step, count in losses.items() if count > 0]
    causes += filter(None, [listed_counts(report["outputs"][0]["changes"])])
    return f"of the {report['read']:,} read, {', '.join(causes)}"
