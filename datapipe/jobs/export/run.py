"""`export` and `merge`. They need the torch extra."""

from collections.abc import Sequence
from typing import Any

from datapipe.errors import UsageError, usage_errors
from datapipe.files.guard import check_outputs
from datapipe.jobs.export.options import ExportOptions, MergeOptions
from datapipe.network.description import description_path
from datapipe.network.shape import shape_of
from datapipe.training import Quantisation, export_network
from datapipe.training.model import checkpoint
from datapipe.training.model.export import write_network
from datapipe.training.model.trained import trained_network


def _description_of(network: str) -> str:
    try:
        return str(description_path(network))
    except ValueError:
        raise UsageError(f"{network!r} is not the name of a file") from None


@usage_errors()
def _quantisation(options: ExportOptions) -> Quantisation:
    return Quantisation(qa=options.qa, qb=options.qb)


def export(path: str, out: str, **keywords: Any) -> dict[str, Any]:
    options, files = ExportOptions.from_keywords(keywords), {"network": out, "description": _description_of(out)}
    check_outputs(files.values(), [checkpoint.checkpoint_file(path)], force=options.force)
    description = export_network(path, out, quantisation=_quantisation(options))
    return {**files, "bytes": description.file_size, "qa": description.qa, "qb": description.qb}


def merge(paths: Sequence[str], out: str, **keywords: Any) -> dict[str, Any]:
    options, files = MergeOptions.from_keywords(keywords), {"out": out}
    quantisation = _quantisation(options)
    if options.export:
        files |= {"export": options.export, "description": _description_of(options.export)}
    check_outputs(files.values(), map(checkpoint.checkpoint_file, paths), force=options.force)
    merged = checkpoint.merge(paths)
    if options.export:
        if not shape_of(merged.snapshot.weights):
            raise UsageError("--export is only for the built-in network")
        write_network(trained_network(merged, paths[0]), options.export, quantisation)
    merged.save(out)
    return {"checkpoints": len(paths), "positions": merged.snapshot.positions, **files}
