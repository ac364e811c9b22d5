"""Group positions into kinds with k-means, by their pieces, pawn files and king zones. Shows each cluster's size, what
sets it apart, and its most typical position. The saved model is a key for Match."""

import argparse
import functools
from typing import TYPE_CHECKING

from datapipe.checks import whole_number
from datapipe.cli.analysis_options import Report, add_analysis, print_reading, run_analysis
from datapipe.cli.options import positive, usage_errors

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DRAWN = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", type=positive, required=True, metavar="N", help="the number of clusters")
    parser.add_argument("--max-steps", type=positive, default=300, metavar="N", help="give up after so many (300)")
    add_analysis(parser, model="a key for Match")


def _show(report: Report) -> None:
    print_reading(report)
    print(f"After {report['steps']} steps the clusters explain {report['explained']:.0%} of the variance.")
    if report["constant"]:
        print(f"Constant, and so left out: {', '.join(report['constant'])}.")
    for entry in report["clusters"]:
        print(f"\nCluster {entry['cluster']}: {entry['size']:,} positions, {entry['share']:.1%}")
        for trait in entry["marks"]:
            print(f"  {trait}: {entry['means'][trait]:.2f} against {report['means'][trait]:.2f} overall")
        print(f"  typical: {entry['typical']['fen']}")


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
    from datapipe.analysis.kmeans.analysis import MAX_CLUSTERS, clusters

    with usage_errors():
        k = whole_number("-k", arguments.k, 1, MAX_CLUSTERS)
    return run_analysis(arguments, functools.partial(clusters, k=k, max_steps=arguments.max_steps), _show, _draw)
