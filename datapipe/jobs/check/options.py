"""The options of `check`."""

from dataclasses import dataclass
from typing import ClassVar

from datapipe.jobs.options import InputOptions, WritingOptions
from datapipe.options import option


@dataclass(frozen=True, kw_only=True)
class CheckOptions(InputOptions, WritingOptions):
    seal: bool = option(False, "write FILE.seal, which readers verify, for sound files")
    salvage: str | None = option(None, "write everything that is sound to this file", "OUT")
    force: bool = option(False, "with --salvage, replace OUT; with --seal, ignore and replace any earlier seal")
    on_error: ClassVar[str] = "skip"  # type: ignore[misc]  # It is no option here: all damage is listed.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seal and self.salvage is not None:
            raise ValueError("--salvage is not allowed with --seal")
