"""Finding the files that can give no row, because they lack a label that a filter, a rule or a match needs."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from datapipe.errors import DataError
from datapipe.files.file import DataFile
from datapipe.files.preview import missing_labels
from datapipe.where.missing import is_never_true


class Need(NamedTuple):
    """What a row must have to be used."""

    where: str
    owner: str  # What needs it, in words.
    way_out: str  # It may name the missing `{label}`.

    @classmethod
    def of_filters(cls, *expressions: str | None) -> list["Need"]:
        way_out = "begin the filter with `not has_{label} or` to keep such positions, give it only to other sources"
        return [cls(text, f"the filter {text!r}", way_out) for text in expressions if text]


class UnusableFile(NamedTuple):
    name: str
    lacks: str  # The label.
    need: Need

    def describe(self, name: str, remedy: str) -> str:
        way_out = self.need.way_out.format(label=self.lacks)
        cause = f"no position has a {self.lacks}, which {self.need.owner} needs"
        return f"{name}: gives no rows: {cause}; {way_out}, or {remedy}"

    @property
    def report(self) -> dict[str, str]:
        return {"path": self.name, "lacks": self.lacks}

    @property
    def warning(self) -> str:
        return self.describe(self.name, "leave the file out")


@functools.lru_cache(maxsize=256)
def _unmet(needs: tuple[Need, ...], lacking: frozenset[str]) -> Need | None:
    return next((need for need in needs if is_never_true(need.where, lacking)), None)


def _why_unusable(file: DataFile, needs: tuple[Need, ...]) -> UnusableFile | None:
    lacking = missing_labels(file, lambda labels: _unmet(needs, labels) is not None)
    if not (need := _unmet(needs, lacking)):
        return None
    # The label to name is one that would be enough, or failing that, one whose lack is enough.
    labels = sorted(lacking)
    enough = [label for label in labels if not is_never_true(need.where, lacking - {label})]
    fatal = [label for label in labels if is_never_true(need.where, {label})]
    return UnusableFile(file.name, (enough or fatal or labels)[0], need)


def unusable_files(files: Sequence[DataFile], needs: Sequence[Need]) -> list[UnusableFile]:
    """Those of one source's files that can give no row. It is a DataError if that is all of them.

    The source's own `where` counts beside the given needs.
    """
    found = []
    for file in files:
        if unusable := _why_unusable(file, (*Need.of_filters(file.source.where), *needs)):
            found.append(unusable)
    if found and len(found) == len(files):
        raise DataError(found[0].describe(files[0].source.name, "leave the source out"))
    return found
