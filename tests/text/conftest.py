import pytest

import datapipe as dp
from tests.games import entries_of


@pytest.fixture
def read(tmp_path):
    """The entries of a file with the given suffix and text."""

    def read(suffix, text, **options):
        path = tmp_path / f"input.{suffix}"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return entries_of(dp.read(path, **options))

    return read


@pytest.fixture
def rewrite(tmp_path, read):
    """A text in another format, and the changes that writing counted."""

    def rewrite(suffix, text, to, **options):
        read(suffix, text)
        report = dp.write(tmp_path / f"output.{to}", dp.read(tmp_path / f"input.{suffix}"), force=True, **options)
        return (tmp_path / f"output.{to}").read_bytes().decode(), report["changes"]

    return rewrite
