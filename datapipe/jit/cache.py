"""Compiled kernels on disk, keyed by every source that they can depend on.

Numba's own cache misses changes to called functions, and its shared index file is not safe when several ranks
write at once. Here each compiled kernel is one file, named by a hash and moved into place whole.
"""

import functools
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, config, serialize
from numba.core.runtime import rtsys

from datapipe.atomic import whole_file

_ROOT = Path(__file__).resolve().parents[2]
_IMPORT = re.compile(r"^from (datapipe[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

on_miss: ContextVar[Callable[[], None] | None] = ContextVar("on_miss", default=None)
"""Called before a kernel is compiled."""


def cache_folder() -> Path:
    if config.CACHE_DIR:  # NUMBA_CACHE_DIR
        return Path(config.CACHE_DIR, "datapipe")
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "datapipe")


@functools.cache
def _source(module: str) -> str:
    """A module's text, or nothing when the name is not a module's."""
    path = os.path.join(_ROOT, *module.split("."))
    for file in (f"{path}.py", os.path.join(path, "__init__.py")):
        if os.path.isfile(file):
            return Path(file).read_text(encoding="utf-8")
    return ""


@functools.cache
def _imports(module: str) -> set[str]:
    """The modules of this package that it names, and any names that could be modules."""
    found = set()
    for package, names in _IMPORT.findall(_source(module)):
        found |= {package, *(f"{package}.{name}" for name in re.findall(r"\w+", names) if name.islower())}
    return found


@functools.cache
def _sources_hash(module: str) -> str:
    """A hash of the module and of all that it imports from this package, however indirectly."""
    seen, waiting = {module}, [module]
    while waiting:
        found = _imports(waiting.pop()) - seen
        waiting += found
        seen |= found
    return hashlib.sha256("".join(map(_source, sorted(seen))).encode()).hexdigest()


@functools.cache
def _say_once(message: str) -> None:
    print(f"datapipe: {message}", file=sys.stderr, flush=True)


class KernelCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._module, self._name = function.__module__, function.__qualname__

    def _path(self, signature: Any, codegen: Any) -> Path:
        machine = codegen.magic_tuple(), sys.version, numba.__version__, config.BOUNDSCHECK, config.OPT
        key = repr((_sources_hash(self._module), str(signature), machine))
        return cache_folder() / f"{self._module}.{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.pickle"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # Numba's own cache loads its whole library here, which takes a second.
        try:
            reduced = pickle.loads(self._path(sig, target_context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            _say_once("compiling for this machine; later runs start at once")
            if notify := on_miss.get():
                notify()
            return None
        return compiler.CompileResult._rebuild(target_context, *reduced)

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # It holds addresses that only this process knows.
            return
        try:
            cache_folder().mkdir(parents=True, exist_ok=True)
            with whole_file(self._path(sig, cres.codegen)) as file:
                file.write(serialize.dumps(cres._reduce()))
        except OSError:
            _say_once(f"cannot keep compiled code in {cache_folder()}; set NUMBA_CACHE_DIR to a writable folder")
