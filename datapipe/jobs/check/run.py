"""Finding all the damage in a file, and sealing it if there is none."""

import contextlib
import re
from typing import Any

from datapipe.errors import UsageError
from datapipe.files.file import DataFile
from datapipe.files.guard import Guard
from datapipe.files.outputs import Outputs
from datapipe.files.scan import Block, reading_meter, scan
from datapipe.files.write import Writer
from datapipe.formats.legal import drop_illegal, find_illegal
from datapipe.io.seal import Sealer
from datapipe.io.urls import is_url
from datapipe.jit.compile import compile_kernels
from datapipe.jobs.check.options import CheckOptions
from datapipe.jobs.inputs import Inputs, files_read, filtered_sources, one_stage_of, open_inputs
from datapipe.progress import Meter, ShowProgress

MOST_LISTED = 100_000
"""Damaged ranges of one file. Any more are only counted."""
_BLANK = re.compile(rb"\s*")


def _drop_illegal(block: Block) -> None:
    drop_illegal(block.decoded, block.segment, block.file.format)


class _Ranges:
    """Damaged ranges as they are met, with those that touch made one."""

    def __init__(self) -> None:
        self.listed: list[dict[str, Any]] = []
        self.count = self.bytes = 0
        self._last: dict[str, Any] = {}
        self._reach = -1  # The last range's end, and in text any blank space after it.

    def add(self, block: Block) -> None:
        file, segment, faults = block.file, block.segment, block.decoded.faults
        for fault, line in zip(faults, file.lines(segment, faults), strict=True):
            if fault.start > self._reach:
                cause = fault.cause if self.count else file.with_advice(fault.cause)
                self._last = {"start": fault.start, "end": fault.start, "line": line, "cause": cause}
                self.count += 1
                if self.count <= MOST_LISTED:
                    self.listed.append(self._last)
            self.bytes += max(fault.end - self._last["end"], 0)
            self._reach = self._last["end"] = max(fault.end, self._last["end"])
            if line and (blank := _BLANK.match(segment.data.data, self._reach - segment.offset)):
                self._reach += len(blank[0])


def _check_file(file: DataFile, options: CheckOptions, meter: Meter, salvage: Writer | None) -> dict[str, Any]:
    ranges = _Ranges()
    sealer = Sealer() if options.seal and not file.seal else None
    with scan(
        [file], on_error="skip", warns=False, threads=options.threads, meter=meter, prepare=_drop_illegal
    ) as found:
        for block in found:
            ranges.add(block)
            if sealer and not ranges.count and not file.compression:
                with file.on_disk() as reader:
                    sealer.add(reader, block.segment)
            if salvage:
                salvage.add(block.rows)
    state = "none" if not file.seal else "present"
    if sealer and not ranges.count:
        with file.on_disk() as reader:
            finished = sealer.finish(reader, file.size)
        finished.save(file.path)
        state = "written"
    return {
        "path": file.name,
        "sound": not ranges.count,
        "positions": found.read,
        "selected": found.kept if file.source.where else None,
        "seal": state,
        "damaged_ranges": ranges.count,
        "damaged_bytes": ranges.bytes,
        "damage": ranges.listed,
    }


def check(inputs: Inputs = None, *, progress: ShowProgress = None, **keywords: Any) -> dict[str, Any]:
    """Read files to their end, test every position and move, and list each damaged range, as `datapipe check` does.

    The keywords are its flags. Damage is no error here: the report's `sound` says whether there is any.
    """
    options = CheckOptions.from_keywords(keywords)
    stream = one_stage_of(inputs, options)
    files = open_inputs(filtered_sources(stream), use_seals=not (options.seal and options.force))
    if options.seal and any(is_url(file.path) for file in files):
        raise UsageError("a URL cannot be sealed; seal the file on its server")
    if options.seal and any(file.is_pipe for file in files):
        raise UsageError("a pipe cannot be sealed")
    compile_kernels(find_illegal)
    guard = Guard(files_read(stream, options), force=options.force)
    outputs = Outputs(
        guard, format=options.to, lossy=options.lossy, drop_unfit=options.drop_unfit, threads=options.threads
    )
    salvage = contextlib.nullcontext() if options.salvage is None else outputs.open(options.salvage)
    with outputs, salvage as writer, reading_meter(progress, files) as meter:
        reports = [_check_file(file, options, meter, writer) for file in files]
    sound = all(report["sound"] for report in reports)
    return {"sound": sound, "files": reports, "salvage": next(iter(outputs.written), None)}
