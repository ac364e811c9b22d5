"""Finding all the damage in a file, and sealing it if there is none."""

import contextlib
import re
from collections.abc import Callable
from typing import Any

from datapipe.files.file import DataFile, SegmentLoader
from datapipe.files.read import Block, blocks, load_block
from datapipe.files.selection import selected_rows
from datapipe.formats.legal import drop_illegal, find_illegal
from datapipe.io.seal import Sealer
from datapipe.jit.compile import compile_kernels
from datapipe.where.filter import where_filter

MOST_LISTED = 100_000
"""Damaged ranges of one file. Any more are only counted."""
_BLANK = re.compile(rb"\s*")


def _legal_block(file: DataFile, load: SegmentLoader) -> Block:
    block = load_block(file, load)
    drop_illegal(block.decoded, block.segment, file.format)
    return block


class _Ranges:
    """Damaged ranges as they are met, with those that touch made one."""

    def __init__(self) -> None:
        self.listed: list[dict[str, Any]] = []
        self.count = self.bytes = 0
        self._last: dict[str, Any] = {}
        self._reach = -1  # The last range's end, and in text any blank space after it.

    def add(self, file: DataFile, block: Block) -> None:
        segment, faults = block.segment, block.decoded.faults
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


def check_file(file: DataFile, *, seal: bool, threads: int | None, each: Callable[[Block], None]) -> dict[str, Any]:
    """A report on one file. `each` sees every block, with only the sound rows that its source's `where` keeps."""
    compile_kernels(find_illegal)
    if not file.is_pipe:
        file.survey()
    ranges, positions, selected = _Ranges(), 0, 0
    where = where_filter(file.source.where)
    sealer = Sealer() if seal and not file.seal else None
    with contextlib.closing(blocks([file], threads, _legal_block)) as found:
        for block in found:
            ranges.add(file, block)
            positions += len(block.decoded.rows)
            if sealer and not ranges.count and not file.compression:
                with file.on_disk() as reader:
                    sealer.add(reader, block.segment)
            block.decoded.rows = selected_rows(block.decoded.rows, where)
            selected += len(block.decoded.rows)
            each(block)
    state = "none" if not file.seal else "present"
    if sealer and not ranges.count:
        with file.on_disk() as reader:
            finished = sealer.finish(reader, file.size)
        finished.save(file.path)
        state = "written"
    return {
        "path": file.name,
        "sound": not ranges.count,
        "positions": positions,
        "selected": selected if where else None,
        "seal": state,
        "damaged_ranges": ranges.count,
        "damaged_bytes": ranges.bytes,
        "damage": ranges.listed,
    }
