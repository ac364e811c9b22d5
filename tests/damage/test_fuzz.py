import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from datapipe.formats.table import SUFFIXES
from tests.platforms import needs

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "formats",
    [[name for name in SUFFIXES if name != "parquet"], pytest.param(["parquet"], marks=needs("pyarrow"))],
    ids=["without extras", "parquet"],
)
def test_no_damaged_file_crashes_hangs_or_reads_out_of_bounds(tmp_path, formats):
    arguments = [sys.executable, ROOT / "tools/fuzz.py", *formats, "--cases=300", "--keep", tmp_path]
    run = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert run.returncode == 0, run.stderr
    reported = dict(re.findall(r"(\w+): 300 cases: (\d+) reported", run.stdout))
    assert list(reported) == formats
    assert all(100 < int(count) < 300 for count in reported.values())
