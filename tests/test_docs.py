"""The README's examples and the manual's run, and their links lead somewhere."""

import re
import runpy
import shlex
import shutil
import textwrap
from pathlib import Path

import pytest

import datapipe as dp

ROOT = Path(__file__).parents[1]


PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]


def blocks(page, language):
    """The page's examples in one language, each with the number of its first line. They may be indented in a list."""
    text = (ROOT / page).read_text(encoding="utf-8")
    found = re.finditer(rf"^( *)```{language}\n(.*?)^\1```", text, re.DOTALL | re.MULTILINE)
    return [(text.count("\n", 0, block.start(2)) + 1, textwrap.dedent(block[2])) for block in found]


def write_recipes(page):
    """Each recipe goes to the file that a comment on its first line names, or else to recipe.toml."""
    for _, text in blocks(page, "toml"):
        if text.startswith("# filter.toml"):
            Path("filter.toml").write_text(text, encoding="utf-8")
    for _, text in blocks(page, "toml"):
        if re.search(r"^version = ", text, re.MULTILINE):
            named = re.match(r"# (\S+\.toml)", text)
            path = Path(named[1] if named else "recipe.toml")
            path.write_text(text, encoding="utf-8")
            dp.Stream.load(path)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working folder with the files that the examples name."""
    (tmp_path / "data").mkdir()
    shutil.copy(dp.sample_path(), tmp_path / "data/games.binpack")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.filterwarnings("ignore:the data has fewer chunks")  # The bundled sample is one chunk.
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python") or blocks(page, "toml")])
def test_examples_run(page, folder, capsys):
    """A page's examples run in order, and a later one may use the names of an earlier one."""
    write_recipes(page)
    names = {"__name__": "__main__"}
    for line, code in blocks(page, "python"):
        exec(compile("\n" * (line - 1) + code, ROOT / page, "exec"), names)  # A traceback then shows the page's lines.
    if page == "docs/analysis.md":
        assert capsys.readouterr().out == "".join(text for _, text in blocks(page, "text"))


def test_no_python_example_is_missed():
    for page in PAGES:
        fences = re.findall(r"```\s*py", (ROOT / page).read_text(encoding="utf-8"), re.IGNORECASE)
        assert len(fences) == len(blocks(page, "python")), page
    assert blocks("README.md", "python")


@pytest.mark.parametrize("page", ["README.md", "docs/recipes.md"])
def test_commands_run(page, folder, command):
    write_recipes(page)
    lines = [line for _, block in blocks(page, "sh") for line in block.splitlines() if line.startswith("datapipe ")]
    assert "convert" in {line.split()[1] for line in lines}
    for line in lines:
        assert command(*shlex.split(line, comments=True)[1:])[0] == 0, line


def test_the_demo_streams_the_sample(capsys):
    runpy.run_path(str(ROOT / "examples/stream_sample.py"))
    assert "from 1,200,276 positions read" in capsys.readouterr().out


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_links_lead_to_a_file_and_a_heading():
    broken = []
    for page in (ROOT / name for name in PAGES):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken, "\n".join(broken)
