import pytest


@pytest.fixture
def fixed_seed(monkeypatch):
    monkeypatch.setenv("DATAPIPE_SEED", "0")
