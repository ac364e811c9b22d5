import pytest

import datapipe as dp
from datapipe.sample import sample_path


@pytest.fixture(scope="session")
def clients(tmp_path_factory):
    """Four files of different games."""
    folder, block = tmp_path_factory.mktemp("clients"), next(dp.read(sample_path()))
    paths = [str(folder / f"{name}.binpack") for name in "abcd"]
    for number, path in enumerate(paths):
        dp.write(path, [block[number * len(block) // 4 : (number + 1) * len(block) // 4]])
    return paths
