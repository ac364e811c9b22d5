"""Each command is a function: its flags are keywords, it returns what --json prints, and it prints nothing."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import datapipe as dp
from datapipe.cli.main import COMMANDS
from tests.games import entries_of, random_game, write_plain

pytestmark = pytest.mark.filterwarnings("ignore:.*(target|yield|bins):datapipe.errors.DataWarning")

GAMES = [entry for seed in range(12) for entry in random_game(seed, plies=40)]


@pytest.fixture
def plain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_plain(tmp_path / "in.plain", GAMES)


@pytest.mark.parametrize(
    ("name", "out", "flags", "keywords"),
    [
        ("convert", ["out.bin"], "--skip check --limit 99 --force", {"skip": "check", "limit": 99, "force": True}),
        ("check", [], "--where ply>9 --from plain", {"where": "ply>9", "format": "plain"}),
        ("stats", [], "--score-scale 2", {"score_scale": 2}),
        ("bench", [], "--max-copies 1 --all", {"max_copies": 1, "all": True}),
    ],
)
def test_a_function_gives_its_commands_report_in_silence_on_any_thread(
    plain, command, capsys, name, out, flags, keywords
):
    status, printed, _ = command(name, plain, *out, *flags.split(), "--json")
    counts = []
    with ThreadPoolExecutor(1) as thread:
        report = thread.submit(getattr(dp, name), plain, *out, progress=counts.append, **keywords).result()
    assert (status, report) == (0, json.loads(printed))
    assert capsys.readouterr() == ("", "")
    assert sum(counts) == len(GAMES) or (name == "bench" and sum(counts) > len(GAMES))  # It makes several passes.


def test_a_pattern_that_found_nothing_is_not_taken_for_the_bundled_sample():
    with pytest.raises(ValueError, match="name the files to read"):
        dp.bench([])


def test_progress_can_be_a_bar(plain, capsys):
    dp.check(plain, progress=True)
    out, error = capsys.readouterr()
    assert (out, "100%" in error) == ("", True)


def test_the_objects_of_a_stream_serve_as_options(plain):
    source, skip = dp.Source(plain, where="score > 0"), dp.Skip("none", early_ply=9)
    wanted = [entry for entry in GAMES if entry.score > 0 and entry.ply > 9]
    dp.convert(source, "a.plain", skip=skip)
    dp.convert(out="b.plain", recipe=dp.Stream(source, skip=skip, match=None))
    assert entries_of(dp.read("a.plain")) == entries_of(dp.read("b.plain")) == wanted
    assert dp.bench(plain, match=dp.Match(target="uniform", max_copies=3))["offline"]["max_copies"] == 3
    assert dp.bench(plain, match=None)["online"] is None


def test_a_keyword_at_its_default_still_overrides_a_recipe(plain):
    dp.Stream(dp.Source(plain, score_scale=2), skip="heavy").save("recipe.toml")
    dp.convert(out="out.plain", recipe="recipe.toml", score_scale=1.0, skip="none", match=None)
    assert entries_of(dp.read("out.plain")) == GAMES


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"limt": 3}, TypeError, "no option 'limt' .did you mean 'limit'"),
        ({"limit": "3"}, TypeError, "limit must be a whole number"),
        ({"limit": 0}, ValueError, "limit must be at least 1"),
        ({"shuffle": "no"}, TypeError, "shuffle must be True or False"),
        ({"on_error": "ignore"}, ValueError, "on_error must be one of raise, skip"),
        ({"progress": "yes"}, TypeError, "progress must be"),
    ],
)
def test_a_wrong_keyword_is_named_and_nothing_is_written(plain, tmp_path, keywords, error, message):
    with pytest.raises(error, match=message):
        dp.convert(plain, "out.plain", **keywords)
    assert list(tmp_path.iterdir()) == [plain]


def test_help_waits_for_neither_numpy_nor_numba():
    script = (
        "import contextlib, sys\n"
        "from datapipe.cli.main import main\n"
        "for name in sys.argv[1:]:\n"
        "    with contextlib.suppress(SystemExit):\n"
        "        main([name, '--help'])\n"
        "    assert not {'numpy', 'numba', 'torch'} & sys.modules.keys(), name\n"
    )
    done = subprocess.run([sys.executable, "-c", script, *COMMANDS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("--json") >= len(COMMANDS) - 1  # Only pipe has no report.
