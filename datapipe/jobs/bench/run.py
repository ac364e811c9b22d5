"""What a stream skips and keeps, and how fast, beside the online baseline on the same data."""

import math
import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from datapipe.errors import DataWarning, UsageError
from datapipe.files.file import DataFile
from datapipe.files.guard import check_outputs
from datapipe.files.scan import scan
from datapipe.jit.compile import Float64Array, Int64Array
from datapipe.jobs.bench.options import BenchOptions
from datapipe.jobs.inputs import Inputs, files_read, one_stage_of, open_inputs
from datapipe.jobs.pictures import plot_bench
from datapipe.progress import Meter, ShowProgress
from datapipe.rules.skip import as_skip
from datapipe.runtime.pool import thread_count
from datapipe.sample import sample_path
from datapipe.sampling.advice import yield_advice
from datapipe.sampling.online import RATES, USUAL, OnlineBaseline
from datapipe.sampling.quotas import Limits, quotas
from datapipe.sampling.targets import distance, shares
from datapipe.stream.file_filter import Filter
from datapipe.stream.iterator import window_report
from datapipe.stream.match import Match, key_of, limits_of, weights_of
from datapipe.stream.options import sources_of
from datapipe.stream.recipe import Stream

Report = dict[str, Any]

_TIMED_SECONDS = 1.0
_FEWEST_TO_TIME = 1000  # Delivered rows. With fewer, the time is that of starting epochs.
# The baseline's distance in one short pass is largely chance, which would flatter the match. So it gets more passes.
_SETTLED, _MOST_PASSES = 4_000_000, 10
_CURVE_POINTS = 41


def _one_pass(stream: Stream, threads: int, limit: float, meter: Meter) -> tuple[Report, bool]:
    """The report on an epoch, or on its windows up to the one that reaches the limit; and whether more were left."""
    with replace(stream, features=None).open(threads=threads, epochs=1) as batches:
        report = window_report(batches)
        for _ in batches:
            now = window_report(batches)
            if now["read"] > report["read"] >= limit:
                return report, True
            meter.advance(now["read"] - report["read"])
            report = now
        last = batches.report()
        meter.advance(last["read"] - report["read"])
        return last, False


def _speed(stream: Stream, threads: int) -> Report:
    """From the first batch of one window to the first of a later one, so that compiling and starting are left out."""
    with stream.open(threads=threads) as batches:
        next(batches)
        start, first = time.perf_counter(), window_report(batches)
        while time.perf_counter() - start < _TIMED_SECONDS:
            next(batches)
        last = before = window_report(batches)
        while last["read"] == before["read"]:
            next(batches)
            seconds, last = time.perf_counter() - start, window_report(batches)
    return {
        "read_per_second": (last["read"] - first["read"]) / seconds,
        "delivered_per_second": (last["delivered"] - first["delivered"]) / seconds,
        "seconds": seconds,
        "threads": threads,
        "features": stream.features,
    }


def _target(match: Match, report: Report) -> Float64Array:
    """The written target, which the baseline aims at even if the stream aims at the baseline's own mix."""
    if match.mix == "exact" or key_of(match).open_ended:
        return np.array(report["histograms"]["wanted"])
    return weights_of(match, np.array(report["histograms"]["available"]) > 0)


def _online(
    stream: Stream, files: list[DataFile], match: Match, report: Report, threads: int, meter: Meter
) -> tuple[Int64Array, int]:
    """The rows that the baseline keeps, by rate and bin; and its passes, each as long as the stream's."""
    baseline = OnlineBaseline(_target(match, report), seed=stream.seed)
    passes = min(-(-_SETTLED // report["read"]), _MOST_PASSES)
    for number in range(passes):
        rules = Filter(skip=stream.skip, match=None, where=stream.where, seed=stream.seed + number, files=files)
        with scan(
            files, on_error=stream.on_error, threads=threads, meter=meter, warns=False, limit=report["read"]
        ) as found:
            for survivors in rules.apply(block.rows for block in rules.following(found) if len(block.rows)):
                bins = key_of(match).bins(survivors)
                baseline.add(bins[bins >= 0])
    return baseline.kept, passes


def _outcome(take: Int64Array, distinct: int, positions: int, report: Report) -> Report:
    wanted = report["histograms"]["wanted"]
    return {
        "kept": int(take.sum()) / positions,
        "distinct": distinct / positions,
        "distance": distance(take, wanted) if wanted and take.any() else None,
    }


def _advice(match: Match, limits: Limits, report: Report) -> str:
    have, wanted = (np.array(report["histograms"][name]) for name in ("available", "wanted"))
    return yield_advice(have, wanted, limits, replace(key_of(match), shape=tuple(report["shape"])).label)


def _what_if(report: Report, ceiling: float, tolerance: float, max_copies: int, min_keep: float = 0.0) -> Report:
    """What the match would make of the same survivors with other settings."""
    have, wanted = (np.array(report["histograms"][name]) for name in ("available", "wanted"))
    take = quotas(have, wanted, tolerance=tolerance, max_copies=max_copies, min_keep=min_keep, ceiling=ceiling)
    return _outcome(take, int(np.minimum(take, have).sum()), report["read"], report) | {"max_copies": max_copies}


def _comparison(match: Match, ceiling: float, report: Report, kept: Int64Array, passes: int) -> Report:
    by_rate = [
        _outcome(take, int(take.sum()), passes * report["read"], report) | {"rate": rate}
        for take, rate in zip(kept, RATES.tolist(), strict=True)
    ]
    online, reached = by_rate[USUAL], [one for one in by_rate if one["kept"]]
    near_enough = [one for one in reached if one["distance"] <= max(match.tolerance, report["distance"])]
    widest = min(max(0.06, 1.5 * (online["distance"] or 0), 1.5 * report["distance"]), 1)
    tolerances = np.linspace(0, widest, _CURVE_POINTS).tolist()
    equal = [
        _what_if(report, ceiling, online["distance"], copies) for copies in (match.max_copies, 1) if online["kept"]
    ]
    return {
        "online": online | {"passes": passes, "histogram": shares(kept[USUAL]).tolist()},
        "online_retuned": near_enough[-1] if near_enough else None,
        "without_copies": _what_if(report, ceiling, match.tolerance, 1, match.min_keep),
        "equal_distance": equal[0] if equal else None,
        "equal_distance_without_copies": equal[1] if equal else None,
        "curves": {
            "tolerances": tolerances,
            "offline": {
                str(copies): [_what_if(report, ceiling, tolerance, copies)["kept"] for tolerance in tolerances]
                for copies in sorted({1, 2, 4, match.max_copies})
            },
            "online": {name: [one[name] for one in reached] for name in ("rate", "kept", "distance")},
        },
    }


def bench(inputs: Inputs = None, *, progress: ShowProgress = None, **keywords: Any) -> Report:
    """Show what each rule skips, what the match keeps, and how fast, as `datapipe bench` does.

    The keywords are its flags. Without inputs or a recipe it reads the bundled sample.
    """
    options = BenchOptions.from_keywords(keywords)
    stream = one_stage_of(sample_path() if inputs is None and options.recipe is None else inputs, options)
    check_outputs([options.plot], files_read(stream, options), force=options.force)
    files = open_inputs(sources_of(stream)[0])
    for file in files:
        if file.is_pipe:
            raise UsageError(f"{file.name} can be read only once, and bench reads several times: save it to a file")
    with Meter(progress) as meter:
        report = _measure(
            stream, files, thread_count(options.threads), math.inf if options.all else options.limit, meter
        )
    if options.plot:
        plot_bench(options.plot, report)
    return report


def _measure(stream: Stream, files: list[DataFile], threads: int, limit: float, meter: Meter) -> Report:
    """In the report, `kept` and `distinct` are shares of the positions read."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A scarce bin limits the yield", DataWarning)  # The result has that advice.
        report, stopped = _one_pass(stream, threads, limit, meter)
    histograms = report["histograms"]
    offline = _outcome(np.array(histograms["delivered"]), report["distinct"], report["read"], report)
    result = {
        **{name: report[name] for name in ("read", "skipped", "delivered", "lost", "key", "shape", "unserved")},
        "files": [file.name for file in files],
        "stopped_early": stopped,
        "survivors": sum(histograms["available"]),
        "before": shares(histograms["available"]).tolist(),
        "wanted": histograms["wanted"],
        "offline": offline | {"histogram": shares(histograms["delivered"]).tolist()},
        "advice": None,
        "online": None,
        "speed": None,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # The first pass has given them.
        if isinstance(stream.match, Match):
            result["offline"] |= {"max_copies": stream.match.max_copies, "tolerance": stream.match.tolerance}
            limits = limits_of(stream.match, as_skip(stream.skip))
            baseline = _online(stream, files, stream.match, report, threads, meter)
            result |= _comparison(stream.match, limits.ceiling, report, *baseline)
            result["advice"] = _advice(stream.match, limits, report) if stream.match.mode == "pick" else None
        if report["delivered"] >= _FEWEST_TO_TIME:
            result["speed"] = _speed(stream, threads)
    return result
