"""Histograms as the reports show them: a title, a label for each bin, and named series of shares."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from datapipe.jit.compile import Float64Array
from datapipe.sampling.targets import shares

RESULTS = ["loss", "draw", "win"]


def rising_labels(step: int, count: int) -> list[str]:
    """Each bin's lowest value. The last bin is open."""
    return [f"{step * bin}{'+' * (bin == count - 1)}" for bin in range(count)]


def centred_labels(step: int, reach: int) -> list[str]:
    """Each bin's middle. The outer two are open."""
    return [str(step * bin) for bin in range(-reach, reach + 1)]


_KEY_LABELS = {
    "ply": rising_labels(10, 21),
    "score": centred_labels(100, 10),
    "result": RESULTS,
    "material": centred_labels(1, 10),
}


class Histogram(NamedTuple):
    title: str
    labels: list[str]
    series: dict[str, Float64Array]


def _trimmed(title: str, labels: Sequence[str], series: dict[str, Float64Array]) -> Histogram:
    """Without the empty bins at either end."""
    used = np.flatnonzero(np.any(list(series.values()), axis=0))
    part = slice(used[0], used[-1] + 1)
    return Histogram(title, list(labels[part]), {name: values[part] for name, values in series.items()})


def bench_histograms(report: dict[str, Any]) -> Iterator[Histogram]:
    """One for each part of the key, summed over the other parts."""
    joint = {
        "before": report["before"],
        "wanted": report["wanted"],
        "offline": report["wanted"] and report["offline"]["histogram"],
        "online": report["online"] and report["online"]["histogram"],
    }
    shape = report["shape"]
    for axis, key in enumerate(report["key"]):
        others = tuple(other for other in range(len(shape)) if other != axis)
        series = {name: np.reshape(values, shape).sum(axis=others) for name, values in joint.items() if values}
        labels = _KEY_LABELS.get(key) or [str(bin) for bin in range(shape[axis])]
        yield _trimmed("pieces" if key == "piece_count" else key, labels, series)


def stats_histograms(summary: dict[str, Any]) -> Iterator[Histogram]:
    """Those that have any rows."""
    for title, counts in summary["histograms"].items():
        if any(counts.values()):
            yield _trimmed(title.replace("_", " "), list(counts), {"%": shares(list(counts.values()))})
