import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import chess.engine
import numpy as np
import pytest

import datapipe as dp
from datapipe.network.exported import load_network
from tests.platforms import needs, needs_signals

ROOT = Path(__file__).parents[2]
MATE_IN_ONE, MATED_IN_ONE = "6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1", "7k/8/6K1/8/8/8/8/R7 b - - 0 1"
CHECKMATE, STALEMATE = "R5k1/5ppp/8/8/8/8/8/4K3 b - - 1 1", "7k/5Q2/6K1/8/8/8/8/8 b - - 0 1"
CHESS960 = "1r2k2r/pppppppp/8/8/8/8/PPPPPPPP/1R2K2R w KQkq - 0 1"


def whole(path):
    return dp.Positions.concatenate(dp.read(path))


@pytest.fixture
def relabel(command, source, tmp_path):
    """Run the command from `source` to out.binpack; give its report and what it wrote."""

    def run(*options):
        status, text, error = command("relabel", source, "--json", tmp_path / "out.binpack", "--force", *options)
        assert status == 0, error
        assert not (tmp_path / "out.binpack.relabel").exists()
        return json.loads(text), whole(tmp_path / "out.binpack")

    return run


@pytest.mark.parametrize(("limit", "workers"), [({"nodes": 200}, 1), ({"depth": 3}, 3)])
def test_scores_are_stockfishs_own_and_all_else_is_kept(relabel, stockfish, some, limit, workers):
    ((name, value),) = limit.items()
    report, new = relabel("--uci", stockfish, f"--{name}", value, "--workers", workers, "--where", "ply < 30")
    old = some[some.ply < 30]
    assert (report["read"], report["scored"], report["written"]) == (200, len(old), len(old))
    assert (new.fens(), new.moves(), new.result.tolist()) == (old.fens(), old.moves(), old.result.tolist())
    with chess.engine.SimpleEngine.popen_uci(stockfish) as engine:
        for board, score in list(zip(old.boards(), new.score, strict=True))[::-5]:
            found = engine.analyse(board, chess.engine.Limit(**limit), game=object())["score"].relative
            assert score == round(2.08 * found.score())


def test_mates_count_plies_and_are_never_scaled_or_blended(command, stockfish, tmp_path):
    fens = [MATE_IN_ONE, MATED_IN_ONE, CHECKMATE, STALEMATE, CHESS960]
    dp.write(tmp_path / "in.epd", dp.Positions.from_fens(fens, score=[10, 10, 10, 10, 31990]))
    status, text, _ = command("relabel", tmp_path / "in.epd", tmp_path / "out.epd", "--uci", stockfish, "--blend", 0.5)
    *scores, level = whole(tmp_path / "out.epd").score.tolist()
    assert (status, scores, abs(level) < 300) == (0, [31999, -31998, -32000, 5], True)
    assert "scored 5 with Stockfish" in text


def test_a_blend_gives_the_old_score_its_share_where_there_is_one(command, fake, some, tmp_path):
    old = some[:6].replace(score=[400, -400, np.nan, 31990, 8, -31001])
    dp.write(tmp_path / "in.epd", old)
    words = "relabel", tmp_path / "in.epd", tmp_path / "out.epd", "--uci", fake.path, "--blend", 0.25
    assert command(*words)[0] == 0
    share = np.array([0.25, 0.25, 0, 0, 0.25, 0])
    wanted = share * np.nan_to_num(old.score) + (1 - share) * fake.scores(whole(tmp_path / "in.epd"))
    np.testing.assert_allclose(whole(tmp_path / "out.epd").score, wanted, atol=1)


def test_a_network_gives_its_own_evaluations(relabel, some, tmp_path):
    weights = np.random.default_rng(0).integers(1, 9, (768 + 1 + 2) * 16 + 1, np.int16).tobytes()
    (tmp_path / "network.bin").write_bytes(weights + bytes(-len(weights) % 64))
    evaluations = load_network(tmp_path / "network.bin").evaluate(some)
    report, new = relabel("--network", tmp_path / "network.bin")
    assert (report["scored"], new.score.tolist()) == (200, evaluations.tolist())
    assert len(set(evaluations)) > 20


def test_an_engine_that_dies_hangs_or_gives_no_score_is_started_again(relabel, fake, some):
    fake.misbehave("die 3", "hang 40", "mute 90")
    report, new = relabel("--uci", fake.path, "--workers", 1, "--timeout", 2)
    assert new.score.tolist() == fake.scores(some).tolist()
    assert report["restarts"] >= 3  # A busy machine may cause more.


@pytest.mark.filterwarnings("default::datapipe.errors.DataWarning")
def test_a_position_that_always_kills_the_engine_is_named_or_passed_over(command, relabel, fake, source, some):
    fake.misbehave(f"die {some.fens()[50]}")
    status, _, error = command("relabel", source, source.with_name("out.binpack"), "--uci", fake.path, "--workers", 1)
    assert (status, source.with_name("out.binpack").exists()) == (1, False)
    assert f"failed 3 times on {some.fens()[50]}; it died" in error and "finished work is kept" in error
    report, new = relabel("--uci", fake.path, "--on-error", "skip")
    assert (report["unscored"], new.score[50]) == (1, some.score[50])


@pytest.mark.parametrize(
    "how", ["SIGTERM", *(pytest.param(name, marks=needs_signals) for name in ("SIGKILL", "SIGINT"))]
)
def test_an_interrupted_run_goes_on_without_repeating_finished_work(command, relabel, fake, source, some, how):
    fake.misbehave("hang 100")
    words = ["relabel", source, source.with_name("out.binpack"), "--uci", fake.path, "--workers", "1"]
    with subprocess.Popen([sys.executable, "-m", "datapipe", *words], cwd=ROOT, stderr=subprocess.PIPE) as run:
        while len(fake.searched()) < 100:
            assert run.poll() is None, run.stderr.read()
            time.sleep(0.02)
        assert "another run is writing" in command(*words)[2]
        run.send_signal(getattr(signal, how))
        said = run.stderr.read().decode()
    assert run.returncode and "Traceback" not in said and "/200" in said
    assert not source.with_name("out.binpack").exists()
    report, new = relabel("--uci", fake.path, "--workers", 2)
    assert (report["resumed"], report["scored"], len(fake.searched())) == (96, 104, 204)
    assert new.score.tolist() == fake.scores(some).tolist()
    assert sorted(path.name for path in source.parent.iterdir()) == ["fake", "in.binpack", "out.binpack"]


@pytest.fixture
def saved(tmp_path):
    """What the first release of the format kept of 96 positions."""
    (tmp_path / "out.binpack.relabel").mkdir()
    return Path(shutil.copy(ROOT / "tests/fixtures/relabel-v1.sqlite", tmp_path / "out.binpack.relabel/scores.sqlite"))


def test_saved_scores_are_not_used_for_other_boards_or_when_damaged(relabel, fake, source, some, saved):
    database = sqlite3.connect(saved, isolation_level=None)
    database.execute("UPDATE tasks SET scores = zeroblob(32) WHERE first = 32")
    database.close()
    changed = some[[150, *range(1, 100)]]
    dp.write(source, changed)
    report, new = relabel("--uci", fake.path)
    assert (report["resumed"], new.score.tolist()) == (64, fake.scores(changed).tolist())


def test_scores_saved_with_other_settings_are_discarded_only_by_force(command, relabel, fake, source, saved):
    status, _, error = command("relabel", source, source.with_name("out.binpack"), "--uci", fake.path, "--nodes", 7)
    assert (status, '"nodes": 5000' in error, saved.exists()) == (1, True, True)
    assert relabel("--uci", fake.path, "--nodes", 7)[0]["resumed"] == 0


def test_a_recipe_gives_the_sources_with_their_scales_and_filters(command, fake, source, some, tmp_path):
    recipe = 'where = "ply > 9"\n[[sources]]\npath = "in.binpack"\nscore_scale = 2\nwhere = "white_to_move"\n'
    (tmp_path / "recipe.toml").write_text(recipe)
    words = "relabel", "--recipe", tmp_path / "recipe.toml", tmp_path / "out.plain", "--uci", fake.path, "--blend", 1
    assert command(*words)[0] == 0
    old, new = some[(some.ply > 9) & some.white_to_move], whole(tmp_path / "out.plain")
    ordinary = (old.score != 0) & (np.abs(old.score) < 10_000)
    assert (new.fens(), new.score[ordinary].tolist()) == (old.fens(), (2 * old.score[ordinary]).tolist())


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ([], 2, "either --uci or --network"),
        (["--network", "x", "--nodes", 5], 2, "--nodes needs --uci"),
        (["--uci", "FAKE", "--blend", 1.5], 2, "--blend"),
        (["--uci", "FAKE", "--uci-option", "Hash=1\nquit"], 2, "NAME=VALUE"),
        (["--uci", "FAKE", "--uci-option", "Hush=1"], 1, "does not support option Hush"),
        (["--uci", "FAKE", "--uci-option", "Wild=maybe"], 1, "Wild must be true or false"),
        (["--uci", "no-such-engine"], 1, "no-such-engine: cannot start the engine"),
        (["--uci", sys.executable, "--timeout", 0.2], 1, "did not answer as a UCI engine"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_no_file(command, fake, source, options, status, message):
    options = [fake.path if option == "FAKE" else option for option in options]
    ended, _, error = command("relabel", source, source.with_name("out.binpack"), *options)
    assert (ended, message in error.splitlines()[-1]) == (status, True), error
    assert sorted(path.name for path in source.parent.iterdir()) == ["fake", "in.binpack"]


@pytest.mark.parametrize("value", ["False", "0", "OFF"])
def test_a_switch_is_turned_off_however_that_is_spelt(relabel, fake, value):
    relabel("--uci", fake.path, "--uci-option", f"wild={value}", "--workers", 1, "--where", "ply < 12")
    assert (fake.folder / "options").read_text() == "setoption name Wild value false\n"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("cheat", "it gave an illegal bestmove"), ("die", r"it died, after writing '\x1b[31mthinking'")],
)
def test_a_failure_is_named_and_the_engines_own_text_is_escaped(fake, source, some, fault, cause):
    fake.misbehave(f"{fault} {some.fens()[3]}")
    words = ["relabel", source, source.with_name("out.binpack"), "--uci", fake.path, "--workers", "1"]
    run = subprocess.run([sys.executable, "-m", "datapipe", *words], cwd=ROOT, capture_output=True, text=True)
    assert (run.returncode, cause in run.stderr, "\x1b" in run.stderr) == (1, True, False), run.stderr


def test_a_program_that_ends_at_once_is_no_engine(command, fake, source):
    (fake.folder / "fake_engine.py").write_text("")
    status, _, error = command("relabel", source, source.with_name("out.binpack"), "--uci", fake.path)
    assert (status, "ended without answering" in error) == (1, True)


def test_what_the_output_cannot_hold_is_refused_before_any_search(command, fake, tmp_path):
    dp.write(tmp_path / "in.fen", dp.Positions.from_fens([MATE_IN_ONE, CHESS960]))
    status, _, error = command("relabel", tmp_path / "in.fen", tmp_path / "out.bullet", "--uci", fake.path)
    assert (status, "out.bullet: position 1" in error, fake.searched()) == (1, True, [])


def test_neither_an_input_nor_a_users_file_is_replaced(command, fake, source):
    source.with_name("mine.plain").write_text("mine")
    assert command("relabel", source, source, "--uci", fake.path, "--force")[0] == 2
    assert command("relabel", source, source.with_name("mine.plain"), "--uci", fake.path)[0] == 1
    assert (source.with_name("mine.plain").read_text(), fake.searched()) == ("mine", [])


@needs("ray")
def test_on_ray_the_scores_are_the_same_though_a_worker_is_killed(relabel, fake, some):
    fake.misbehave(f"kill-parent {some.fens()[60]}")
    report, new = relabel("--uci", fake.path, "--engine", "ray", "--workers", 2)
    assert (report["restarts"], new.score.tolist()) == (1, fake.scores(some).tolist())
