"""From the options to a stream and an output that go together."""

import dataclasses
import sys
from typing import Any

from datapipe.errors import UsageError, usage_errors
from datapipe.features.choice import chosen_features
from datapipe.files.guard import check_outputs
from datapipe.formats.table import identify, load_format
from datapipe.integrations.pipe.course import Course
from datapipe.integrations.pipe.outputs import Output, frame_output, record_output, widen_pipe
from datapipe.jobs.inputs import Inputs, build_stream, files_read
from datapipe.jobs.pipe.options import PipeOptions
from datapipe.stream.iterator import Batches
from datapipe.stream.match import as_match
from datapipe.stream.options import sources_of, stage_streams
from datapipe.stream.recipe import Stream


def _stream(inputs: Inputs, options: PipeOptions) -> Stream:
    """Its features are those of the frames. Records have none."""
    values = {name: value for name, value in vars(options).items() if value is not None and name != "features"}
    given = {name: values[name] for name in options.given if name in values}
    if features := chosen_features(options.features, options.king_buckets, options.mirrored):
        given["features"] = features
    stream = build_stream(inputs, given | ({"mode": "weigh"} if options.weigh else {}), values)
    return stream if options.to is None else dataclasses.replace(stream, features=None)


def _refuse_terminal() -> None:
    if sys.stdout.isatty():
        raise UsageError("this output is not text: send it to a program or a file, or look at it with --to plain")


def _output(stream: Stream, options: PipeOptions) -> Output:
    if options.to is None:
        if stream.features is None:
            raise UsageError("the recipe has no features, which frames need: give --features, or --to for records")
        _refuse_terminal()
        return frame_output(stream.features, stream.batch_size)
    name, compression = identify("-", options.to)
    format, stages = load_format(name), [stage for _, stage in stage_streams(stream)]
    if not format.writable:
        raise UsageError(f"the {name} format can be read but not written")
    if compression or not format.text:
        _refuse_terminal()
    if options.weigh or any(match and match.mode == "weigh" for match in (as_match(one.match) for one in stages)):
        raise UsageError("a match that weighs needs frames: records have no place for a weight")
    lossy = any(source.lossy for source in sources_of(stream)[0])
    if (options.start_row or options.states) and (options.drop_unfit or (lossy and name == "viri")):
        raise UsageError(
            "--start-row and --states count the stream's rows, so the writer may not leave any out: in place of "
            "--drop-unfit or --lossy, choose the positions with --where, as in 'has_result and has_move'"
        )
    return record_output(options.to, lossy=lossy, drop_unfit=options.drop_unfit, threads=options.threads)


def pipe(inputs: Inputs = None, **keywords: Any) -> None:
    """Write a stream to standard output, as `datapipe pipe` does. The keywords are its flags."""
    options = PipeOptions.from_keywords(keywords)
    stream = _stream(inputs, options)
    if options.states == "-":
        raise UsageError("--states needs a file, since standard output holds the rows")
    check_outputs(["-", options.states], files_read(stream, options), force=True)

    def open_at(state: dict[str, Any] | None) -> Batches:
        opening = {name: getattr(options, name) for name in ("threads", "epochs", "rank", "world_size")}
        return Batches(stream, **opening, state=state, filler=output.filler)

    with usage_errors():
        output = _output(stream, options)
        course = Course(open_at, options.start_row, options.states)
    with course:
        widen_pipe()
        output.write(course)
