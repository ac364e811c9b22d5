import asyncio
import functools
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
from datapipe.cli.main import main
from datapipe.errors import RunError
from datapipe.network.exported import load_network
from tests.platforms import needs, needs_signals
from tests.relabel.common import Interrupted, stop_after, whole

ROOT = Path(__file__).parents[2]
MATE_IN_ONE, MATED_IN_ONE = "6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1", "7k/8/6K1/8/8/8/8/R7 b - - 0 1"
CHECKMATE, STALEMATE = "R5k1/5ppp/8/8/8/8/8/4K3 b - - 1 1", "7k/5Q2/6K1/8/8/8/8/8 b - - 0 1"
CHESS960 = "1r2k2r/pppppppp/8/8/8/8/PPPPPPPP/1R2K2R w KQkq - 0 1"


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
            assert score == round(report["scale"] * found.score())


def test_mates_count_plies_and_are_never_scaled_or_blended(command, stockfish, tmp_path):
    fens = [MATE_IN_ONE, MATED_IN_ONE, CHECKMATE, STALEMATE, CHESS960]
    dp.write(tmp_path / "in.epd", dp.Positions.from_fens(fens, score=[10, 10, 10, 10, 31990]))
    status, text, _ = command("relabel", tmp_path / "in.epd", tmp_path / "out.epd", "--uci", stockfish, "--blend", 0.5)
    *scores, level = whole(tmp_path / "out.epd").score.tolist()
    assert (status, scores, abs(level) < 300) == (0, [31999, -31998, -32000, 5], True)
    assert "scored 5 with Stockfish" in text


def test_a_blend_gives_the_old_score_its_share_where_there_is_one(command, fake, some, tmp_path):
    old = some[:6].replace(score=[400, -400, np.nan, 31990, 8, -19990])
    dp.write(tmp_path / "in.epd", old)
    words = "relabel", tmp_path / "in.epd", tmp_path / "out.epd", "--uci", fake.path, "--blend", 0.25
    words += "--uci-scale", 2.08, "--unmask"
    assert command(*words)[0] == 0
    share = np.array([0.25, 0.25, 0, 0, 0.25, 0])
    wanted = share * np.nan_to_num(old.score) + (1 - share) * fake.scores(whole(tmp_path / "in.epd"), 2.08)
    np.testing.assert_allclose(whole(tmp_path / "out.epd").score, wanted, atol=1)


def test_a_network_gives_its_own_evaluations(relabel, some, tmp_path):
    weights = np.random.default_rng(0).integers(1, 9, (768 + 1 + 2) * 16 + 1, np.int16).tobytes()
    (tmp_path / "network.bin").write_bytes(weights + bytes(-len(weights) % 64))
    evaluations = load_network(tmp_path / "network.bin", hidden=16, qa=181, eval_scale=3000).evaluate(some)
    shape = "--features", "Chess768", "--hidden", 16, "--qa", 181, "--eval-scale", 3000
    report, new = relabel("--network", tmp_path / "network.bin", *shape)
    assert (report["scored"], new.score.tolist()) == (200, evaluations.tolist())
    assert len(set(evaluations)) > 20


def test_an_engine_that_dies_hangs_or_gives_no_score_is_started_again(relabel, fake, some):
    fake.misbehave("die 3", "hang 40", "mute 90")
    report, new = relabel("--uci", fake.path, "--workers", 1, "--timeout", 2)
    assert new.score.tolist() == fake.scores(some, report["scale"]).tolist()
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
    assert (report["resumed"], report["scored"], len(fake.searched())) == (96, 104, 208)  # 4 to know it again.
    assert new.score.tolist() == fake.scores(some, report["scale"]).tolist()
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
    assert (report["resumed"], new.score.tolist()) == (64, fake.scores(changed, report["scale"]).tolist())


def test_scores_saved_with_other_settings_are_discarded_only_by_force(command, relabel, fake, source, saved):
    status, _, error = command("relabel", source, source.with_name("out.binpack"), "--uci", fake.path, "--nodes", 7)
    assert (status, '"nodes": 5000' in error, saved.exists()) == (1, True, True)
    assert relabel("--uci", fake.path, "--nodes", 7)[0]["resumed"] == 0


def test_scores_of_version_1_are_refused_for_another_engine_of_the_same_name(fake, source, saved):
    fake.add_to_scores(1)
    with pytest.raises(RunError, match="differ from those that the scorer gives now"):
        dp.relabel(source, source.with_name("out.binpack"), uci=fake.path)
    fake.add_to_scores(0)
    assert dp.relabel(source, source.with_name("out.binpack"), uci=fake.path)["resumed"] == 96


@pytest.mark.parametrize("changed", ["the program", "its network", "what the program starts", None])
def test_an_engine_goes_on_only_if_it_is_the_same_wherever_its_files_are(fake, source, tmp_path, changed):
    out, weights = tmp_path / "out.binpack", tmp_path / "weights"
    weights.write_text("old")
    with pytest.raises(Interrupted):
        dp.relabel(source, out, uci=fake.path, uci_option={"EvalFile": weights}, workers=1, progress=stop_after(32))
    source, weights, program = (path.rename(path.with_stem("moved")) for path in (source, weights, fake.path))
    if changed == "the program":
        program.write_text(program.read_text() + "\n")
    if changed == "its network":
        weights.write_text("new")
    if changed == "what the program starts":
        fake.add_to_scores(1)
    again = functools.partial(dp.relabel, source, out, uci=program, uci_option=[f"EvalFile={weights}"])
    if changed:
        with pytest.raises(RunError, match=r"unfinished run's scores.*--force discards them"):
            again()
    assert again(force=True)["resumed"] == (0 if changed else 32)


def test_masked_positions_stay_so_unless_asked_and_a_file_without_scores_is_scored_whole(fake, some, tmp_path):
    is_masked = np.arange(100) % 3 > 0
    dp.write(tmp_path / "a.binpack", some[:100].replace(score=np.where(is_masked, np.nan, 50)))
    dp.write(tmp_path / "b.binpack", some[100:].replace(score=np.nan))
    run = functools.partial(dp.relabel, [tmp_path / "a.binpack", tmp_path / "b.binpack"], uci=fake.path, uci_scale=1)
    report, wanted = run(tmp_path / "out.binpack"), fake.scores(some, 1)
    assert (report["masked"], report["scored"], len(fake.searched())) == (66, 134, 134)
    assert np.flatnonzero(whole(tmp_path / "out.binpack").score != wanted).tolist() == is_masked.nonzero()[0].tolist()
    assert np.isnan(whole(tmp_path / "out.binpack").score).sum() == 66
    assert run(tmp_path / "all.binpack", unmask=True)["masked"] == 0
    assert whole(tmp_path / "all.binpack").score.tolist() == wanted.tolist()


@pytest.mark.parametrize(("units", "scale"), [(1, 1), (3.5, 3.5), (np.nan, 2.08), (0, 2.08)])
def test_the_factor_is_fitted_to_old_scores_at_no_further_search(fake, some, tmp_path, units, scale):
    dp.write(tmp_path / "in.binpack", some.replace(score=fake.scores(some, units)))
    done = []
    report = dp.relabel(tmp_path / "in.binpack", tmp_path / "out.binpack", uci=fake.path, progress=done.append)
    assert report["scale"] == pytest.approx(scale, abs=0.003)
    assert (report["scale_fitted_on"] > 190) == (units == scale)
    assert (report["scored"], report["resumed"], len(fake.searched()), sum(done)) == (200, 0, 200, 200)
    np.testing.assert_allclose(whole(tmp_path / "out.binpack").score, fake.scores(some, scale), atol=2)


def test_the_factor_is_fitted_all_over_the_inputs_and_their_decisive_scores_do_not_count(fake, tmp_path):
    positions = next(dp.read(dp.sample_path()))[:16_000]
    scores = np.full(len(positions), np.nan)
    scores[::16] = fake.scores(positions[::16], 1) * np.repeat([1, 3, 3, 3], 250)
    scores[::80] = 19_990
    dp.write(tmp_path / "in.binpack", positions.replace(score=scores))
    report = dp.relabel(tmp_path / "in.binpack", tmp_path / "out.binpack", uci=fake.path, workers=1)
    assert 2.2 < report["scale"] < 2.7 and 250 < report["scale_fitted_on"] <= 256


def test_a_pipe_is_relabelled_as_its_file_is(fake, some, tmp_path):
    dp.write(source := tmp_path / "in.binpack", some.replace(score=np.where(np.arange(200) < 150, np.nan, 70)))
    dp.relabel(source, tmp_path / "a.binpack", uci=fake.path)
    words = ["relabel", "-", tmp_path / "b.binpack", "--from", "binpack", "--uci", fake.path]
    subprocess.run([sys.executable, "-m", "datapipe", *words], cwd=ROOT, input=source.read_bytes(), check=True)
    assert (tmp_path / "a.binpack").read_bytes() == (tmp_path / "b.binpack").read_bytes()


@pytest.mark.parametrize(("win", "bound"), [(19_990, {}), (-19_990, {}), (9_000, {"decisive": 8_000})])
def test_a_tablebase_win_is_neither_scaled_nor_blended_and_no_evaluation_reaches_it(fake, some, tmp_path, win, bound):
    dp.write(tmp_path / "in.binpack", some[:4].replace(score=100))
    run = functools.partial(dp.relabel, tmp_path / "in.binpack", uci=fake.path, uci_scale=9, blend=0.5, **bound)
    fake.add_to_scores(win)
    run(tmp_path / "wins.binpack")
    assert whole(tmp_path / "wins.binpack").score.tolist() == (fake.scores(some[:4], 1) + win).tolist()
    fake.add_to_scores(7_000)
    run(tmp_path / "large.binpack")
    assert set(whole(tmp_path / "large.binpack").score) == {bound.get("decisive", 19_000) - 1}


def test_the_function_returns_what_json_prints_and_is_silent_inside_an_event_loop(fake, source, capfd):
    async def cell():
        return dp.relabel(source, source.with_name("out.binpack"), uci=fake.path, where="ply < 12")

    report = asyncio.run(cell())
    assert capfd.readouterr() == ("", "")
    words = ["relabel", source, source.with_name("out.binpack"), "--uci", fake.path, "--where", "ply < 12"]
    assert main([*map(str, words), "--json", "--force"]) == 0
    assert report == json.loads(capfd.readouterr().out)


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
    assert command("relabel", source, fake.path, "--to", "plain", "--uci", fake.path, "--force")[0] == 2
    assert (source.with_name("mine.plain").read_text(), fake.searched()) == ("mine", [])


@needs("ray")
def test_on_ray_the_scores_are_the_same_though_a_worker_is_killed(relabel, fake, some):
    fake.misbehave(f"kill-parent {some.fens()[60]}")
    report, new = relabel("--uci", fake.path, "--engine", "ray", "--workers", 2)
    assert (report["restarts"], new.score.tolist()) == (1, fake.scores(some, report["scale"]).tolist())
