"""One run of `datapipe convert`: read, apply the skip rules and the match, limit, shuffle, split and write."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from datapipe.board.record import Rows, fields
from datapipe.files.file import DataFile
from datapipe.files.guard import Guard
from datapipe.files.outputs import Outputs
from datapipe.files.write import listed_counts
from datapipe.io.damage import warn
from datapipe.jobs.convert.conversion import Conversion
from datapipe.jobs.convert.meter import Meter
from datapipe.jobs.convert.parts import Parts
from datapipe.jobs.convert.reading import HELD_OUT, Reading
from datapipe.jobs.convert.shuffle import shuffled
from datapipe.stream.file_filter import Filter


def _first(blocks: Iterable[Rows], count: int) -> Iterator[Rows]:
    """So many rows. No block is asked for after the one that holds the last."""
    for rows in blocks:
        yield rows[:count]
        count -= len(rows)
        if count <= 0:
            return


def convert(files: list[DataFile], job: Conversion, meter: Meter) -> dict[str, Any]:
    """Return the report."""
    recipe = job.recipe
    filter = Filter(skip=recipe.skip, match=recipe.match, seed=recipe.seed) if job.has_rules_or_match else None
    guard = Guard([file.path for file in files], force=job.force)
    outputs = Outputs(guard, format=job.format, lossy=job.lossy, drop_unfit=job.drop_unfit, threads=job.threads)
    with outputs, contextlib.ExitStack() as stack:
        parts = stack.enter_context(Parts(outputs, job.output, job.part_size)) if job.part_size else None
        main = parts or stack.enter_context(outputs.open(job.output))
        holdout = stack.enter_context(outputs.open(job.holdout_output)) if job.holdout_output else None

        # To pass over a compressed frame whose checksum fails, one must know of it before reading its start.
        surveys = job.interleave or (recipe.on_error == "skip" and not job.limit)
        sizes = [file.survey() for file in files if surveys and not file.is_pipe]
        if filter and recipe.match and not job.limit and not any(file.is_pipe for file in files):
            with contextlib.closing(Reading(files, sizes, job, meter, warns=False).rows()) as counting:
                filter.survey(counting)
        reading = Reading(files, sizes, job, meter, warns=True)
        flow: Iterator[Rows] = stack.enter_context(contextlib.closing(reading.rows()))
        if filter:
            flow = filter.apply(flow)
        if job.limit:
            flow = _first(flow, job.limit)
        if job.shuffle:
            flow = shuffled(flow, recipe.seed, job.workspace)
        kept = 0
        for rows in flow:
            kept += len(rows)
            meter.wrote(len(rows))
            if holdout:
                held = fields(rows)["flags"] >= HELD_OUT
                fields(rows)["flags"] &= HELD_OUT - 1
                holdout.add(rows[held])
                rows = rows[~held]
            main.add(rows)

    written = sorted(outputs.written, key=lambda output: output["path"] == job.holdout_output)
    if parts and (stale := sorted({*parts.on_disk()} - {output["path"] for output in written})):
        warn([f"{stale[0]} and any later parts are left from an earlier run"])
    report = {
        "read": reading.read,
        "written": sum(output["positions"] for output in written),
        "left_out": dict(reading.left_out),
        "duplicates": reading.chosen - reading.distinct if job.dedup else None,
        "filter": filter.report() if filter else None,
        "reached_limit": kept == job.limit,
        "lost": {"ranges": reading.damage.ranges, "bytes": reading.damage.bytes},
        "changes": dict(sum((Counter(output["changes"]) for output in written), reading.changes)),
        "outputs": written,
    }
    if not written[0]["positions"] and (cause := _why_empty(report, files)):
        warn([f"{written[0]['path']}: no position was written: {cause}"])
    return report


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
