import warnings

import pytest

import datapipe as dp
from tests.games import entries_of, random_games, write_plain


@pytest.fixture(scope="session")
def games():
    return random_games(30, seed=5, plies=60)


@pytest.fixture(scope="session")
def encoded(games, tmp_path_factory):
    """The bytes of the games in a format, repeated until there are at least `size`."""
    folder = tmp_path_factory.mktemp("encoded")
    plain = write_plain(folder / "games.plain", games)

    def encode(suffix, size=1):
        path = folder / f"encoded.{suffix}"
        if not path.exists():
            dp.write(path, dp.read(plain))
        return path.read_bytes() * -(-size // path.stat().st_size)

    return encode


@pytest.fixture(scope="session")
def survivors():
    """What a reader that passes over damage delivers."""

    def read(path):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", dp.DataWarning)
            return entries_of(dp.read(path, on_error="skip", threads=1))

    return read
