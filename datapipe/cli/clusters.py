"""Group positions into kinds with k-means, by their pieces, pawn files and king zones. Shows each cluster's size, what
sets it apart, and its most typical position. The saved model is a key for Match."""

import argparse
import functools
from typing import TYPE_CHECKING

from datapipe import analysis
from datapipe.analysis.options import MAX_CLUSTERS, ClusterOptions
from datapipe.checks import whole_number
from datapipe.cli.analysis_options import Report, add_analysis, print_reading, run_analysis
from datapipe.cli.conclusions import MATCH_LINES, print_conclusion
from datapipe.errors import usage_errors

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DRAWN = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", type=int, required=True, metavar="N", help="the number of clusters")
    add_analysis(parser, ClusterOptions)


def _in_words(entry: Report, report: Report) -> str:
    """The two traits that most set a cluster apart."""
    phrases = []
    for trait in entry["marks"][:2]:
        more = entry["means"][trait] > report["means"][trait]
        side, name = trait.split("'s ")
        if name.startswith("king"):
            phrases.append(f"the {side}'s {name} {'more' if more else 'less'} often")
        else:
            phrases.append(f"{'more' if more else 'fewer'} {name} for the {side}")
    return " and ".join(phrases)


def _finding(report: Report) -> str:
    largest, smallest = report["clusters"][0], report["clusters"][-1]
    if largest is smallest:
        return "One cluster holds every position, so it tells none apart; try a larger -k."
    return (
        f"The most common kind of position, cluster 0, is {largest['share']:.1%} of the data; it has "
        f"{_in_words(largest, report)} than the rest. The rarest, cluster {smallest['cluster']}, is "
        f"{smallest['share']:.1%}; it has {_in_words(smallest, report)}."
    )


def _show(report: Report, saved: str | None) -> None:
    print_reading(report)
    print(f"After {report['steps']} steps the clusters explain {report['explained']:.0%} of the variance.")
    if report["constant"]:
        print(f"Constant, and so left out: {', '.join(report['constant'])}.")
    for entry in report["clusters"]:
        print(f"\nCluster {entry['cluster']}: {entry['size']:,} positions, {entry['share']:.1%}")
        for trait in entry["marks"]:
            print(f"  {trait}: {entry['means'][trait]:.2f} against {report['means'][trait]:.2f} overall")
        print(f"  typical: {entry['typical']['fen']}")
    print_conclusion(_finding(report), "To train on every kind equally often", MATCH_LINES, saved, "clusters.json")


def _draw(drawing: "Figure", report: Report) -> None:
    entries, traits = report["clusters"][:_MOST_DRAWN], list(report["deviations"])
    means, deviations = report["means"], report["deviations"]
    apart = [[(entry["means"][t] - means[t]) / (deviations[t] or 1) for t in traits] for entry in entries]
    sizes, marks = drawing.subplots(1, 2, sharey=True, width_ratios=(1, 5))
    sizes.barh(range(len(entries)), [100 * entry["share"] for entry in entries])
    sizes.set(xlabel="% of positions", ylabel="cluster", yticks=range(len(entries)))
    image = marks.imshow(apart, cmap="RdBu_r", vmin=-2.5, vmax=2.5, aspect="auto")
    marks.set_xticks(range(len(traits)), traits, rotation=60, ha="right", rotation_mode="anchor", fontsize=8)
    drawing.colorbar(image, label="standard deviations from the mean", extend="both")
    drawing.suptitle(f"What sets the {'largest ' * (len(entries) < len(report['clusters']))}clusters apart")


def run(arguments: argparse.Namespace) -> int:
    with usage_errors():
        k = whole_number("-k", arguments.k, 1, MAX_CLUSTERS)
    return run_analysis(arguments, ClusterOptions, functools.partial(analysis.clusters, k=k), _show, _draw)
