"""Write matched, shuffled batches to standard output, for a trainer in any language.

They are frames of feature arrays, which native/datapipe.h reads, or with --to the records of a data format.
Without --epochs the command goes on until its reader goes away.
"""

import argparse
import contextlib
import dataclasses
import functools
import sys
from typing import TYPE_CHECKING

from datapipe.cli.feature_options import add_features, features_from
from datapipe.cli.options import Noted, UsageError, add_reading, add_sampling, positive, usage_errors
from datapipe.cli.stream_options import add_recipe, stream_from
from datapipe.formats.table import check_format_name

if TYPE_CHECKING:
    from datapipe.integrations.pipe.packing import Packer
    from datapipe.stream.iterator import Batches
    from datapipe.stream.recipe import Stream

# The most that Linux usually allows. With its 64 KiB, writer and reader mostly wait for each other.
_PIPE_BYTES = 1 << 20
_FEATURES = "HalfKAv2_hm"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="*", metavar="FILE", help="files, folders or patterns; - is standard input")
    add_features(parser, _FEATURES)
    parser.add_argument("--to", metavar="FORMAT", help="write records instead of frames, as in bullet or plain.zst")
    parser.add_argument("--drop-unfit", action="store_true", help="with --to, leave out what the format cannot hold")
    group = parser.add_argument_group("the stream")
    add, noted = group.add_argument, functools.partial(group.add_argument, action=Noted)
    noted("--batch-size", type=positive, default=16384, metavar="N", help="rows in a frame (16384)")
    add("--epochs", type=positive, metavar="N", help="passes over the files (endless)")
    noted("--weigh", dest="mode", nargs=0, const="weigh", help="match by giving rows weights, not by picking them")
    noted("--holdout", type=float, default=0.0, metavar="SHARE", help="hold out this share of the games")
    noted("--split", choices=("train", "holdout"), default="train", help="which games to write (train)")
    add("--rank", type=int, default=0, metavar="N", help="this reader's number, from 0")
    add("--world-size", type=positive, default=1, metavar="N", help="readers that share the data (1)")
    add_recipe(parser, weights=True)
    add_reading(parser)
    add_sampling(parser)


def _stream(arguments: argparse.Namespace) -> "Stream":
    """The stream whose features are those of the frames."""
    from datapipe.stream.match import as_match
    from datapipe.stream.options import stage_streams

    features, stream = features_from(arguments), stream_from(arguments, arguments.inputs, features=_FEATURES)
    if arguments.to is None:
        if arguments.drop_unfit:
            raise UsageError("--drop-unfit needs --to: frames hold every position")
        return stream if features is None else dataclasses.replace(stream, features=features)
    if features is not None:
        raise UsageError("--features and --king-buckets are not allowed with --to: records have no features")
    matches = (as_match(stage.match) for _, stage in stage_streams(stream))
    if arguments.mode == "weigh" or any(match and match.mode == "weigh" for match in matches):
        raise UsageError("a match that weighs needs frames: records have no place for a weight")
    return dataclasses.replace(stream, features=None)


def _widen_pipe() -> None:
    with contextlib.suppress(ImportError, AttributeError, OSError):  # Only a pipe on Linux has a size to set.
        import fcntl

        fcntl.fcntl(sys.stdout.fileno(), fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _packer(stream: "Stream") -> "Packer":
    from datapipe.features.sets import feature_encoder
    from datapipe.integrations.pipe.frames import check_features
    from datapipe.integrations.pipe.packing import Packer

    if stream.features is None:
        raise UsageError("the recipe has no features, which frames need: give --features, or --to for records")
    features = feature_encoder(stream.features)
    check_features(features)
    return Packer(features)


def _write_frames(batches: "Batches", packer: "Packer", batch_size: int) -> None:
    from datapipe.integrations.pipe.frames import frames
    from datapipe.io.sink import Sink

    sink = Sink(sys.stdout.buffer, "standard output", "", 1)
    for part in frames(batches, packer, batch_size):
        sink.write(part)


def _write_records(batches: "Batches", stream: "Stream", arguments: argparse.Namespace) -> None:
    from datapipe.files.write import write
    from datapipe.stream.options import sources_of

    lossy = any(source.lossy for source in sources_of(stream)[0])
    positions = (batch.positions for batch in batches)
    written = write(
        "-", positions, format=arguments.to, lossy=lossy, drop_unfit=arguments.drop_unfit, threads=arguments.threads
    )
    if lossy or arguments.drop_unfit:
        for change, count in written["changes"].items():
            print(f"datapipe: {change}: {count:,}", file=sys.stderr)


def run(arguments: argparse.Namespace) -> int:
    from datapipe.formats.table import identify, load_format
    from datapipe.stream.iterator import Batches

    with usage_errors():
        record_format, compression = None, ""
        if arguments.to is not None:
            name, compression = identify("-", check_format_name(arguments.to))
            record_format = load_format(name)
            if not record_format.writable:
                raise UsageError(f"the {name} format can be read but not written")
        if sys.stdout.isatty() and (compression or not (record_format and record_format.text)):
            raise UsageError("this output is not text: send it to a program or a file, or look at it with --to plain")
        stream = _stream(arguments)
        packer = None if record_format else _packer(stream)
        opening = {name: getattr(arguments, name) for name in ("threads", "epochs", "rank", "world_size")}
        batches = Batches(stream, **opening, state=None, filler=packer)
    with batches:
        _widen_pipe()
        if packer:
            _write_frames(batches, packer, stream.batch_size)
        else:
            _write_records(batches, stream, arguments)
    return 0
