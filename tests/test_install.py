"""What a stranger gets from installing the package."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from datapipe.cli.main import COMMANDS
from tests.platforms import needs

ROOT = Path(__file__).parents[1]
SUBSAMPLE = "import datapipe as dp; print(dp.subsample([0, 0, 1], 'uniform').size)"


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=True, **options)


@needs("build")
def test_the_wheel_has_every_module_and_runs_the_benchmark_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests"))
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    with zipfile.ZipFile(next(tmp_path.glob("*-py3-none-any.whl"))) as wheel:
        modules = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("datapipe/**/*.py")}
        assert modules - set(wheel.namelist()) == set()
        wheel.extractall(tmp_path / "site")
    shutil.rmtree(source)
    elsewhere = {"cwd": tmp_path / "site", "env": os.environ | {"PYTHONPATH": ""}}
    assert str(tmp_path) in python("-c", "import datapipe; print(datapipe.sample_path())", **elsewhere).stdout
    assert "offline" in python("-m", "datapipe", "bench", **elsewhere).stdout.lower()


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_imports_nothing_heavy(command):
    imports = python("-X", "importtime", "-m", "datapipe", *command.split(), "--help", cwd=ROOT)
    assert "usage: datapipe" in imports.stdout
    assert not {"numba", "numpy", "torch"} & {line.split("|")[-1].strip() for line in imports.stderr.splitlines()}


def test_the_core_imports_no_extra():
    script = "import sys, datapipe as dp; next(dp.Stream(dp.sample_path()).open()); print(*sys.modules)"
    assert not {"torch", "ray", "matplotlib"} & set(python("-c", script, cwd=ROOT).stdout.split())


def test_ranks_that_start_at_once_share_one_cache_and_only_a_first_run_says_that_it_compiles(
    own_cache_folders, tmp_path
):
    options = {"cwd": ROOT, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    ranks = [subprocess.Popen([sys.executable, "-c", SUBSAMPLE], **pipes, **options) for _ in range(3)]
    printed, said = zip(*(rank.communicate() for rank in ranks), strict=True)
    assert printed == ("2\n",) * 3 and "compiling" in "".join(said)
    assert python("-c", SUBSAMPLE, **options).stderr == ""

    next(tmp_path.rglob("*.pickle")).write_bytes(b"")
    assert python("-c", SUBSAMPLE, **options).stdout == "2\n"


def test_a_cache_that_cannot_be_written_only_costs_time(own_cache_folders, tmp_path):
    (tmp_path / "file").touch()
    done = python("-c", SUBSAMPLE, cwd=ROOT, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "file")})
    assert done.stdout == "2\n" and "NUMBA_CACHE_DIR" in done.stderr


def test_a_change_to_a_called_function_is_not_served_from_the_cache(tmp_path):
    shutil.copytree(ROOT / "datapipe", tmp_path / "datapipe", ignore=shutil.ignore_patterns("__pycache__"))
    script = "from datapipe.sampling.draws import draw_each; print(draw_each(1, [2]))"
    options = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}}
    before = python("-B", "-c", script, **options).stdout
    bits = tmp_path / "datapipe/jit/bits.py"
    bits.write_text(bits.read_text().replace("shr(word, 31)", "shr(word, 13)"))
    assert python("-B", "-c", script, **options).stdout != before
