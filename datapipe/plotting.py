"""Figures for the commands that draw. They need no display, and matplotlib is imported only when one is asked for.

Call `check_plot(path)` before the work, and after it draw inside `with figure(path) as drawing:`.
"""

import contextlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from datapipe.atomic import whole_file
from datapipe.errors import RunError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf")


def check_plot(path: str | os.PathLike[str]) -> None:
    """Raise ValueError for a suffix that names no picture format, and RunError when matplotlib is missing."""
    if Path(path).suffix.lower() not in SUFFIXES:
        raise ValueError(f"{os.fspath(path)}: a plot's name must end in one of {', '.join(SUFFIXES)}")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise RunError('a plot needs matplotlib: from a clone, run pip install ".[plot]"') from None


@contextlib.contextmanager
def figure(path: str | os.PathLike[str], *, size: tuple[float, float] = (9, 5)) -> Iterator["Figure"]:
    """A figure of so many inches, saved when the block ends without an error. A `$` in its text is only a `$`."""
    check_plot(path)
    import matplotlib
    from matplotlib.figure import Figure

    plain_text = matplotlib.rc_context({"text.parse_math": False, "text.usetex": False})
    with plain_text, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A file's name in a script that the font lacks.
        drawing = Figure(figsize=size, dpi=120, layout="constrained")
        yield drawing
        _label_log_axes(drawing)
        with whole_file(path) as file:
            drawing.savefig(file, format=Path(path).suffix[1:].lower())


def _label_log_axes(drawing: "Figure") -> None:
    """matplotlib labels these in mathtext, which is switched off."""
    from matplotlib.ticker import LogFormatter, LogFormatterSciNotation

    for axes in drawing.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatterSciNotation):
                axis.set_major_formatter("{x:,g}")
                axis.set_minor_formatter(LogFormatter(labelOnlyBase=False))
