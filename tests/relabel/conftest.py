import os
import shutil
import sys

import numpy as np
import pytest

import datapipe as dp
from tests.relabel import fake_engine


class FakeEngine:
    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.path = folder, folder / ("engine.bat" if os.name == "nt" else "engine")
        script = shutil.copy(fake_engine.__file__, folder)
        start = "@" if os.name == "nt" else "#!/bin/sh\nexec "
        self.path.write_text(f'{start}"{sys.executable}" -S "{script}"\n')
        self.path.chmod(0o755)
        (folder / "test.pid").write_text(str(os.getpid()))
        self.add_to_scores(0)
        self.misbehave()

    def misbehave(self, *faults):
        (self.folder / "faults").write_text("".join(f"{fault}\n" for fault in faults))

    def add_to_scores(self, centipawns):
        (self.folder / "offset").write_text(str(centipawns))

    def searched(self):
        return fake_engine.searched(self.folder)

    @staticmethod
    def scores(positions, scale):
        """What `relabel` should make of its answers."""
        return np.rint(scale * np.array([fake_engine.centipawns(fen) for fen in positions.fens()]))


@pytest.fixture
def fake(tmp_path):
    return FakeEngine(tmp_path / "fake")


@pytest.fixture(scope="session")
def some():
    """200 positions of whole and broken games."""
    return next(dp.read(dp.sample_path()))[:200]


@pytest.fixture
def source(some, tmp_path):
    dp.write(tmp_path / "in.binpack", some)
    return tmp_path / "in.binpack"
