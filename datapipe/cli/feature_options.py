"""The options that choose a network's inputs, for commands that declare their flags by hand."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from datapipe.features.sets import Features


def add_features(parser: "argparse._ActionsContainer", default: str) -> None:
    """`features_from` reads these options; `stream_from` does not. `default` is only shown in the help."""
    parser.add_argument(
        "--features",
        dest="feature_names",
        metavar="SET",
        help=f"Chess768, HalfKAv2_hm, Full_Threats, PP_3Wide or KingBuckets; join sets with + ({default})",
    )
    parser.add_argument(
        "--king-buckets",
        metavar="LAYOUT",
        help="use king buckets as the features: 32 numbers (mirrored) or 64, from a1 on, or a file of them, "
        "which may be pasted from C or Rust",
    )
    parser.add_argument(
        "--mirrored",
        action=argparse.BooleanOptionalAction,
        help="whether a table of 64 that is the same on both wings means mirroring",
    )


def features_from(arguments: argparse.Namespace) -> "Features | None":
    """What the options ask for, or None if none is given."""
    from datapipe.features.choice import chosen_features

    return chosen_features(arguments.feature_names, arguments.king_buckets, arguments.mirrored)
