"""Reading a user's TOML file."""

import tomllib
from typing import Any

from datapipe.io.paths import PathLike

MAX_BYTES = 4 << 20


def read_toml(path: PathLike, what: str) -> dict[str, Any]:
    """A ValueError gives the cause, but not the path. `what` is the kind of file, as in "a recipe"."""
    with open(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is past {what}'s limit of {MAX_BYTES >> 20} MiB")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ValueError(f"{what} must be UTF-8 text, and the byte at offset {error.start} is not") from None
    except tomllib.TOMLDecodeError as error:
        hint = "; write a Windows path with / or in single quotes" if b"\\" in data else ""
        raise ValueError(f"not valid TOML: {error}{hint}") from None
    except RecursionError:
        raise ValueError("its lists or tables are nested too deeply") from None
