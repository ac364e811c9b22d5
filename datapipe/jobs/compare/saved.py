"""Work that is kept in a folder, so that it is done only once.

A file's name holds a hash of all that its content depends on, so a changed recipe, data file or option never meets an
earlier result.
"""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from datapipe import __version__
from datapipe.atomic import whole_file
from datapipe.errors import DataError

VERSION = 2
"""Of the folder. It is part of every name: raise it when training, games or the files' layout change."""


def _hash(parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:15]


def seed_from(*parts: Any) -> int:
    return int(_hash(parts), 16)


def name_for(kind: str, *parts: Any) -> str:
    return f"{kind}-{_hash([VERSION, __version__, parts])}"


def save_json(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with whole_file(path) as file:
        file.write(json.dumps(content).encode())


def load_json(path: Path, default: Any = None) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return default
    except ValueError:
        raise DataError(f"{path}: is damaged; delete it, and that part of the work is done again") from None


def made_once(path: Path, make: Callable[[], Any]) -> Any:
    if not path.exists():
        save_json(path, make())
    return load_json(path)
