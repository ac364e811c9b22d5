"""What a reader does about damage: stop, or pass over it and keep count."""

import warnings
from typing import Protocol

from datapipe import checks
from datapipe.errors import DataError, DataWarning
from datapipe.io.segment import Fault, Segment


def check_on_error(on_error: str) -> str:
    return checks.one_of("on_error", on_error, ("raise", "skip"))


class Described(Protocol):
    """A file that can say where in it a fault lies."""

    name: str

    def describe(self, segment: Segment, fault: Fault) -> str: ...


class Damage:
    def __init__(self, on_error: str) -> None:
        self._skips = check_on_error(on_error) == "skip"
        self._warned: set[str] = set()
        self.ranges = self.bytes = 0  # What was passed over.

    def meet(self, file: Described, segment: Segment, faults: list[Fault]) -> list[str]:
        """Raise for a segment's faults, or count them and return any warning that is due."""
        if not faults:
            return []
        for fault in faults:
            if not (self._skips and fault.can_be_skipped):
                raise DataError(file.describe(segment, fault))
        self.ranges += len(faults)
        self.bytes += sum(fault.end - fault.start for fault in faults)
        if file.name in self._warned:
            return []
        self._warned.add(file.name)
        return [f"{file.describe(segment, faults[0])}; passing over this and any further damage in the file"]


def warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, DataWarning, stacklevel=3)
