import os
import re
import subprocess
import sys
from pathlib import Path

from datapipe.formats.table import SUFFIXES

ROOT = Path(__file__).parents[2]


def test_no_damaged_file_crashes_hangs_or_reads_out_of_bounds(tmp_path):
    arguments = [sys.executable, ROOT / "tools/fuzz.py", "--cases=300", "--keep", tmp_path]
    run = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert run.returncode == 0, run.stderr
    reported = dict(re.findall(r"(\w+): 300 cases: (\d+) reported", run.stdout))
    assert reported.keys() == SUFFIXES.keys()
    assert all(100 < int(count) < 300 for count in reported.values())
