import pytest

from tests.binary.models import Files, whole


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.fixture(scope="session")
def sample():
    """Self-play, several times the writer's batch."""
    from datapipe.sample import sample_path

    return whole(sample_path())
