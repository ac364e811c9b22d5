"""Whether files or functions are those that saved work was made from. Paths, times and names do not decide that."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import is_jitted
from numpy.typing import ArrayLike
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from datapipe.board.positions import Positions
from datapipe.board.record import Rows, fields
from datapipe.features.encode import encode
from datapipe.features.own import FeatureSet
from datapipe.files.file import DataFile, open_files
from datapipe.files.source import Source, Sources, as_sources
from datapipe.io.content import Content
from datapipe.io.local import open_local
from datapipe.io.paths import PathLike
from datapipe.rules.own import identity, own_rule
from datapipe.runtime.arena import Arena
from datapipe.sample import sample_path

TRIAL_POSITIONS = 16384
_TRIAL_PLIES = 512
_ENCODED_EVERY = 15  # A row of indices may be thousands wide.


def file_identity(path: PathLike) -> str:
    """A hash of all the bytes of any local file, such as an engine or its network."""
    name = os.fspath(path)
    return Content(open_local(name), name, "", None, Arena()).stored_hash()


def data_identity(sources: Sources) -> str:
    """A hash of the content of the sources' files, in order, and of how each is read. See `DataFile.identity`."""
    files = open_files(as_sources(sources), Arena())
    return xxh3_128_hexdigest(repr([(file.identity(), file.source.where) for file in files]).encode())


@functools.cache
def _trial_rows() -> Rows:
    """Positions from all over the bundled sample. Stored identities depend on them, so they must not change.

    Every other one gets a score and a ply from a sweep, so that a threshold that has moved by one shows.
    """
    file = DataFile(os.fspath(sample_path()), Source(sample_path()), Arena())
    rows = file.decode(file.load(0)).rows
    rows = rows[:: len(rows) // TRIAL_POSITIONS][:TRIAL_POSITIONS].copy()
    swept = fields(rows)[1::2]
    swept["score"] = np.arange(len(swept)) - len(swept) // 2
    swept["ply"] = np.arange(len(swept)) % _TRIAL_PLIES
    return rows


def answers_hash(ask: Callable[[], ArrayLike]) -> str | None:
    """A hash of the numbers that a call gives, or None if it fails or gives others when it is repeated."""
    with contextlib.suppress(Exception):  # A user's function need not cope with what is not in the user's data.
        first, second = (np.asarray(ask(), "<f4") for _ in range(2))
        if np.array_equal(first, second, equal_nan=True):
            return xxh3_64_hexdigest((np.nan_to_num(first, nan=-np.inf) + 0).tobytes())  # NaN and 0 have several forms.
    return None


def function_identity(function: Callable[..., Any], count: int = TRIAL_POSITIONS) -> str:
    """A user's rule, key or scorer: its name, and a hash of its answers for so many fixed positions.

    So a changed threshold, closure or network shows, and a new comment or version of Python does not. A function with
    an `identity` attribute is taken at its word, and one that gives no steady answers is known by its name alone.
    """
    if getattr(function, "identity", None):
        return identity(function)
    rows = _trial_rows()[:: TRIAL_POSITIONS // count][:count]
    if is_jitted(function):
        answers = answers_hash(lambda: own_rule(identity(function), function)(rows))
    else:
        answers = answers_hash(lambda: function(Positions(rows.copy())))
    return f"{identity(function)} {answers}" if answers else identity(function)


def indices_hash(features: FeatureSet) -> str | None:
    """A hash of the indices that a user's feature set gives for some of those positions."""
    positions = Positions(_trial_rows()[::_ENCODED_EVERY].copy())
    return answers_hash(lambda: np.sort(encode(positions, features)))
