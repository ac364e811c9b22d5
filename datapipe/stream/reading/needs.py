"""The labels that a stream's options need of every row, and the files that lack them."""

import itertools
from collections.abc import Sequence

from datapipe.files.file import DataFile
from datapipe.files.needs import Need, UnusableFile, unusable_files
from datapipe.rules.skip import as_skip
from datapipe.stream.match import as_match, key_of
from datapipe.stream.options import StreamOptions
from datapipe.stream.reading.sources import StageSources
from datapipe.where.missing import LABEL_FIELDS

_SCORE = Need(
    "has_score",
    "the skip rule unscored",
    "turn the rule off with --skip default,unscored=off or dp.Skip(unscored=False), add scores with datapipe relabel",
)


def needs_of(stream: StreamOptions) -> list[Need]:
    needs = [_SCORE] if as_skip(stream.skip).unscored else []
    needs += Need.of_filters(stream.where)
    if match := as_match(stream.match):
        labels = [part for part in key_of(match).parts if isinstance(part, str) and part in LABEL_FIELDS]
        needs += [Need(f"has_{label}", "the match's key", "match by another key") for label in labels]
    return needs


def check_labels(stages: Sequence[StreamOptions], sources: Sequence[StageSources]) -> list[UnusableFile]:
    """Each file that gives no row in some stage, once. A whole source of such files is a DataError."""
    checks: dict[tuple[tuple[DataFile, ...], tuple[Need, ...]], None] = {}  # Stages often repeat the same.
    for stage, of_stage in zip(stages, sources, strict=True):
        needs = tuple(needs_of(stage))
        for _, inputs in itertools.groupby(of_stage.inputs, lambda one: one.source):
            checks[tuple(one.file for one in inputs), needs] = None
    return list({one.name: one for files, needs in checks for one in unusable_files(files, needs)}.values())
