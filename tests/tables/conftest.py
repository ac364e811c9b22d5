import pytest

import datapipe as dp
from tests.binary.models import whole
from tests.games import entries_of, write_plain
from tests.tables.common import GAMES


@pytest.fixture
def read(tmp_path):
    def read_text(text, suffix="csv", **options):
        path = tmp_path / f"given.{suffix}"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return entries_of(dp.read(path, **options))

    return read_text


@pytest.fixture
def positions(tmp_path):
    return whole(write_plain(tmp_path / "games.plain", GAMES))
