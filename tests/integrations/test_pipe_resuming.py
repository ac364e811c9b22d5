"""`datapipe pipe` from any row on, and its file of states."""

import contextlib
import json
import shutil
import sqlite3

import pytest

import datapipe as dp
from tests.integrations.test_pipe import ROOT, SAMPLE, THREE

UNFILTERED = "--skip", "none", "--match", "none", "--to", "bullet"


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    dp.write(path := tmp_path_factory.mktemp("pipe") / "games.viri", next(dp.read(SAMPLE))[:30_000])
    return path


def noted_rows(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return [row for (row,) in database.execute("SELECT row FROM states ORDER BY row")]


def test_bullet_records_are_those_that_the_writer_makes(pipe, games, tmp_path):
    with dp.Stream(games, features=None, skip="viriformat", match=None).open(epochs=2) as batches:
        dp.write(tmp_path / "written.bullet", (batch.positions for batch in batches))
    piped = pipe(games, "--to", "bullet", "--skip", "viriformat", "--match", "none", "--epochs", 2)
    assert piped == (tmp_path / "written.bullet").read_bytes()


@pytest.mark.parametrize(("format", "size"), [("bullet", 32), ("bin", 40)])
def test_a_start_row_gives_exactly_the_rows_from_it_on(pipe, games, format, size):
    arguments = games, "--to", format, "--epochs", 3, "--match", "none"
    whole = pipe(*arguments)
    epoch, rows = len(pipe(*arguments, "--epochs", 1)) // size, len(whole) // size
    for row in (1, 16384, epoch, epoch + 777, rows - 1, rows, rows + 5):
        assert pipe(*arguments, "--start-row", row) == whole[row * size :], row


def test_frames_and_stages_start_at_a_row_too(pipe, games, tmp_path):
    (recipe := tmp_path / "recipe.toml").write_text("stages = [{ rows = 3000 }, { rows = 4000, where = 'ply > 50' }]")
    arguments = games, "--recipe", recipe, "--match", "none", "--batch-size", 1000
    whole, rest = pipe(*arguments), pipe(*arguments, "--start-row", 4000)
    assert (rest.count(b"ROWS\xe8\x03\0\0"), rest[:128]) == (3, whole[:128]) and whole.endswith(rest[128:])


def test_states_give_the_same_rows_before_between_and_after_their_notes(pipe, games, tmp_path):
    whole, states = pipe(games, *UNFILTERED, "--epochs", 4), tmp_path / "run.states"
    for epochs, row in ((1, 0), (2, 45_001), (4, 5), (4, 30_000), (4, 70_000), (4, 120_000)):
        found = pipe(games, *UNFILTERED, "--epochs", epochs, "--states", states, "--start-row", row)
        assert found == whole[32 * row : 32 * 30_000 * epochs]
    assert {0, 30_000, 60_000, 120_000} <= set(noted_rows(states))


def test_a_start_far_into_a_run_does_not_read_what_came_before(pipe, games, tmp_path):
    """The note is changed to be that of a row that no reading could reach."""
    states, far = tmp_path / "run.states", 10**15
    pipe(games, *UNFILTERED, "--epochs", 1, "--states", states)
    with contextlib.closing(sqlite3.connect(states)) as database, database:
        database.execute("UPDATE states SET row = ? WHERE row = 30000", [far])
    found = pipe(games, *UNFILTERED, "--epochs", 2, "--states", states, "--start-row", far + 9)
    assert found == pipe(games, *UNFILTERED, "--epochs", 2)[32 * 30_009 :]


@pytest.mark.filterwarnings("ignore::datapipe.errors.DataWarning")  # Its states may be of an earlier plan.
def test_states_of_version_1_still_resume(pipe, tmp_path):
    states = shutil.copy(ROOT / "tests/fixtures/pipe-states-v1.sqlite", tmp_path)
    with contextlib.closing(sqlite3.connect(states)) as database:
        assert json.loads(database.execute("SELECT state FROM states WHERE row = 6").fetchone()[0])["epoch"] == 2
    assert len(pipe(THREE, *UNFILTERED, "--epochs", 4, "--states", states, "--start-row", 7)) == 5 * 32


def test_other_streams_states_and_other_files_are_refused_and_kept(pipe, games, tmp_path):
    states, other, database = tmp_path / "run.states", tmp_path / "notes.txt", tmp_path / "other.sqlite"
    pipe(games, *UNFILTERED, "--epochs", 1, "--states", states)
    other.write_text("Not states, and long enough to be read as the start of a database.\n" * 9)
    shutil.copy(ROOT / "tests/fixtures/relabel-v1.sqlite", database)
    causes = {states: "seed was 0 and is 1", other: "not a database", database: "not a file of the pipe's states"}
    for path, cause in causes.items():
        before = path.read_bytes()
        output, errors = pipe(games, *UNFILTERED, "--epochs", 1, "--seed", 1, "--states", path, status=1)
        assert (output, path.read_bytes()) == (b"", before) and path.name in errors and cause in errors
    assert "is also an input" in pipe(games, *UNFILTERED, "--states", games, status=2)[1]
    assert "--where" in pipe(games, *UNFILTERED, "--drop-unfit", "--start-row", 1, status=2)[1]


def test_it_says_in_one_line_how_fast_it_went_and_what_the_rules_kept(command, games):
    kept = sum(map(len, dp.read(games, where="ply > 99")))
    status, _, errors = command("pipe", games, "--to=fen", "--skip=early_ply=99", "--match=none", "--epochs=1")
    (line,) = (line for line in errors.splitlines() if "compiling" not in line)
    assert status == 0 and f"at row {kept:,}" in line and "rows a second" in line and f"{kept / 30_000:.1%}" in line
