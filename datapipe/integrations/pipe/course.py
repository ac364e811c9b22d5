"""Taking a stream from any row on, while noting its states and saying how it goes."""

import contextlib
import select
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from datapipe.errors import DataError
from datapipe.integrations.pipe.states import StatesFile
from datapipe.stream.iterator import Batches, skip_rows, window_report
from datapipe.stream.state import StateError

# A start must redo the work since the last note. The clock on the wall bounds that where work is waiting for files.
_NOTE_WORK_SECONDS, _NOTE_WALL_SECONDS = 2, 60
_FIRST_REPORT_SECONDS, _REPORT_SECONDS = 10, 600
_PASSED_AT_ONCE = 1 << 20


def _stop_if_reader_is_gone() -> None:
    """Writing would show it, but passing over rows writes nothing."""
    with contextlib.suppress(AttributeError, ValueError):  # Windows has no poll, and an output may not be a file.
        poll = select.poll()
        poll.register(sys.stdout, select.POLLERR)
        if any(events & select.POLLERR for _, events in poll.poll(0)):
            raise BrokenPipeError


class Course:
    """An open stream's batches from `start_row` on. `open_at` opens the stream at a state, or at its start."""

    def __init__(self, open_at: Callable[[dict[str, Any] | None], Batches], start_row: int, states: str | None) -> None:
        self._states, self._start_row = StatesFile(states) if states else None, start_row
        self._row, state = self._states.latest(start_row) if self._states else (0, None)
        try:
            self._batches = open_at(state)
        except StateError as error:
            raise DataError(f"{states}: {error}. To start afresh, delete the file or name another") from None
        self._noted_at = self._began = self._next_report = 0.0
        self._noted_work = -float(_NOTE_WORK_SECONDS)  # So that the first note is due at once.

    def __enter__(self) -> "Course":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._batches:
            if kind in (None, BrokenPipeError):
                self._note()
            if kind is None:
                self._report()

    def __iter__(self) -> Iterator[Any]:
        self._note_if_due()
        while self._row < self._start_row:
            if not (passed := skip_rows(self._batches, min(self._start_row - self._row, _PASSED_AT_ONCE))):
                return
            self._row += passed
            self._note_if_due()
            _stop_if_reader_is_gone()
        self._began = time.monotonic()
        self._next_report = self._began + _FIRST_REPORT_SECONDS
        for batch in self._batches:
            self._row += len(batch)
            yield batch
            self._note_if_due()
            if time.monotonic() > self._next_report:
                self._next_report = time.monotonic() + _REPORT_SECONDS
                self._report()

    def _note_if_due(self) -> None:
        if self._states and (
            time.process_time() >= self._noted_work + _NOTE_WORK_SECONDS
            or time.monotonic() >= self._noted_at + _NOTE_WALL_SECONDS
        ):
            self._note()

    def _note(self) -> None:
        if self._states:
            self._states.note(self._row, self._batches.state())
        self._noted_work, self._noted_at = time.process_time(), time.monotonic()

    def _report(self) -> None:
        if not self._began:
            print(f"datapipe: the stream ends at row {self._row:,}, before --start-row", file=sys.stderr)
            return
        report, rate = window_report(self._batches), (self._row - self._start_row) / (time.monotonic() - self._began)
        read = max(report["read"], 1)
        kept, delivered = 1 - sum(report["skipped"].values()) / read, report["delivered"] / read
        matched = "" if report["distance"] is None else f", and the match delivers {delivered:.1%}"
        shares = f"the rules keep {kept:.1%} of the positions read{matched}"
        print(f"datapipe: at row {self._row:,}, {rate:,.0f} rows a second; {shares}", file=sys.stderr, flush=True)
