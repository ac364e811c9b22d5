"""The README's examples and the manual's run, and their links lead somewhere."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import datapipe as dp

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working folder with the files that the examples name."""
    (tmp_path / "data").mkdir()
    shutil.copy(dp.sample_path(), tmp_path / "data/games.binpack")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/stream.md", "docs/sampling.md", "docs/formats.md", "docs/training.md", "docs/distributed.md"],
)
def test_python_examples_run(page, folder):
    assert blocks(page, "python")
    for code in blocks(page, "python"):
        exec(compile(code, page, "exec"), {})


def test_the_readmes_commands_run(folder, command):
    lines = [line for block in blocks("README.md", "sh") for line in block.splitlines() if line.startswith("datapipe ")]
    assert {line.split()[1] for line in lines} >= {"bench", "convert"}
    for line in lines:
        assert command(*shlex.split(line, comments=True)[1:])[0] == 0, line


def test_the_demo_streams_the_sample(capsys):
    runpy.run_path(str(ROOT / "examples/stream_sample.py"))
    assert "from 1,200,276 positions read" in capsys.readouterr().out


def test_links_lead_to_a_file_and_a_heading():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings], (
                    page.name
                )
