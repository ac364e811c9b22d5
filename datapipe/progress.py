"""The one way in which long work shows its progress."""

import sys
from collections.abc import Callable
from typing import Any, Self, TypeAlias

ShowProgress: TypeAlias = Callable[[int], object] | bool | None
"""What `progress=` takes: True for a bar on standard error, or a function that gets each further count of work done."""

_LOG_SECONDS = 10


class Meter:
    """Use it in a `with` block, which ends the bar. `total` and `unit` are the bar's."""

    def __init__(self, progress: ShowProgress, total: int | None = None, unit: str = " positions") -> None:
        if not (progress is None or isinstance(progress, bool) or callable(progress)):
            raise TypeError(f"progress must be True, False or a function, not {progress!r}")
        self._function = progress if callable(progress) else None
        self._bar = _bar(total, unit) if progress is True else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, count: int, *, on_bar: int | None = None, resumed: bool = False) -> None:
        """`on_bar` is the same work in the bar's unit, if that differs. Work that was `resumed` took no time."""
        if self._function and count:
            self._function(count)
        if self._bar is not None:
            step = count if on_bar is None else on_bar
            self._bar.initial += step if resumed else 0
            self._bar.update(step)

    def note(self, text: str) -> None:
        """Show this after the bar."""
        if self._bar is not None:
            self._bar.set_postfix_str(text, refresh=False)
            self._bar.update(0)


def _bar(total: int | None, unit: str) -> Any:
    """Where standard error is no terminal, as in a log, it is written seldom, and stays."""
    from tqdm import tqdm

    look: dict[str, Any] = {"leave": False} if sys.stderr.isatty() else {"mininterval": _LOG_SECONDS, "ascii": True}
    return tqdm(total=total, unit=unit, unit_scale=True, file=sys.stderr, smoothing=0, miniters=0, **look)
