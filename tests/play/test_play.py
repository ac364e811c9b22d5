"""`datapipe play`."""

import collections
import json
import math
import os

import chess
import chess.pgn
import numpy as np
import pytest

import datapipe as dp
from datapipe.jobs.play.elo import elo_of_pairs, elo_of_seeds, is_decided, students_t
from tests.play.networks import material_network, random_network


@pytest.fixture
def networks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return material_network(tmp_path / "material.bin").name, random_network(tmp_path / "random.bin").name


@pytest.fixture
def play(command):
    def run(*arguments):
        status, out, error = command("play", "--nodes", 100, "--json", "--pgn", "games.pgn", "--force", *arguments)
        assert status == 0, error
        with open("games.pgn", encoding="utf-8") as file:
            return json.loads(out), list(iter(lambda: chess.pgn.read_game(file), None))

    return run


def ending_of(board):
    rules = {
        "checkmate": board.is_checkmate,
        "insufficient material": board.is_insufficient_material,
        "stalemate": board.is_stalemate,
        "fifty moves": board.is_fifty_moves,
        "threefold repetition": board.is_repetition,
    }
    return next((name for name, applies in rules.items() if applies()), None)


def replay(game):
    """Its ending, which must come with the last move and not before."""
    board = game.board()
    assert not game.errors
    for move in game.mainline_moves():
        assert ending_of(board) is None
        board.push(move)
    assert game.headers["Result"] == board.result(claim_draw=True)
    assert f"{{ {ending_of(board)} }}" in str(game)
    return ending_of(board)


def test_python_chess_replays_every_game_to_the_reported_ending(networks, play, tmp_path):
    book = [
        "8/8/4k3/8/8/3K4/3R4/8 w - - 95 80",
        "7k/8/6KP/8/8/8/8/8 w - - 0 1",
        "k7/P7/K7/8/8/8/8/8 w - - 0 1",
        "7k/8/8/8/8/b7/1q6/K1B5 w - - 0 1",
        "k7/8/8/p1p1p1p1/P1P1P1P1/8/8/K7 b - - 0 1",
        "7k/8/6K1/8/8/8/8/R7 w - - 99 90",
        "rk4r1/pppppppp/8/8/8/8/PPPPPPPP/RK4R1 w AGag - 0 1",
        *(chess.Board.from_chess960_pos(number).fen() for number in range(0, 960, 120)),
    ]
    (tmp_path / "book.epd").write_text("\n".join(book))
    endings = collections.Counter()
    for options in (["--games", 12], ["--openings", "book.epd", "--games", 2 * len(book)]):
        report, games = play(*networks, *options)
        found = collections.Counter(map(replay, games))
        assert found == collections.Counter(report["endings"])
        winners = [{"1-0": "White", "0-1": "Black"}.get(game.headers["Result"]) for game in games]
        names = [winner and game.headers[winner] for winner, game in zip(winners, games, strict=True)]
        assert [report[key] for key in ("wins", "losses", "draws")] == list(map(names.count, (*networks, None)))
        endings += found
    assert len(endings) == 5
    assert sorted(game.board().epd() for game in games) == sorted(
        2 * [chess.Board(f, chess960=True).epd() for f in book]
    )


def test_each_opening_is_played_with_both_colours_whatever_the_threads(networks, play):
    runs = [
        play(*networks, "--games", 7, "--threads", threads, "--seed", seed)
        for threads, seed in [(1, 5), (3, 5), (1, 6)]
    ]
    one, three, other = ([str(game) for game in games] for _, games in runs)
    assert one == three != other
    report, games = runs[0]
    assert [game.headers["White"] for game in games] == [*networks] * 4
    openings = [tuple(game.mainline_moves())[:6] for game in games]
    assert openings[::2] == openings[1::2] and len(set(openings)) == 4
    assert report["elo"] > 100


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no quote in a file's name")
def test_a_name_is_escaped_once_in_its_tag(networks, play, tmp_path):
    play(material_network(tmp_path / 'a "b\\c".bin').name, networks[1], "--games", 2)
    assert r'[White "a \"b\\c\".bin"]' in (tmp_path / "games.pgn").read_text().splitlines()


def test_a_network_is_level_with_itself(networks, play):
    report, _ = play(networks[0], networks[0], "--games", 6)
    assert (report["elo"], report["pairs"]) == (0, [0, 0, 3, 0, 0])


def test_out_holds_the_same_games_with_scores_and_results(networks, play):
    play(*networks, "--games", 4, "--out", "games.binpack")
    written, parsed = (dp.Positions.concatenate(dp.read(name)) for name in ("games.binpack", "games.pgn"))
    assert (written.fens(), written.moves()) == (parsed.fens(), parsed.moves())
    assert written.result.tolist() == parsed.result.tolist()
    assert np.isnan(written.score).tolist() == (written.ply < 6).tolist()


@pytest.mark.filterwarnings("always::datapipe.errors.DataWarning")
def test_a_short_book_is_varied_and_not_repeated(networks, command, play, tmp_path):
    mated = "R6k/8/6K1/8/8/8/8/8 b - - 0 1"
    (tmp_path / "book.epd").write_text("\n".join([chess.STARTING_FEN, mated, chess.STARTING_FEN]))
    options = *networks, "--openings", "book.epd", "--games", 6
    assert "book.epd has openings for 1 of 3 pairs" in command("play", "--nodes", 1, *options)[2]
    assert len({tuple(game.mainline_moves())[:4] for game in play(*options)[1][::2]}) == 3


def test_openings_are_a_seeded_sample_that_where_narrows(networks, play):
    options = "--openings", dp.sample_path(), "--where", "piece_count == 9", "--games", 4
    first, second = ({game.headers["FEN"] for game in play(*networks, *options, "--seed", s)[1]} for s in (0, 1))
    assert len(first | second) == 4
    assert set(dp.Positions.from_fens(first | second).piece_count) == {9}


def test_a_name_stays_inside_its_tag(networks, play, tmp_path):
    material_network(tmp_path / "a] [b é.bin")
    assert play("a] [b é.bin", networks[1], "--games", 2)[1][0].headers["White"] == "a] [b é.bin"


def test_bad_input_is_refused_and_nothing_is_written(networks, command, tmp_path):
    random_network(tmp_path / "half.bin", "HalfKAv2_hm", hidden=1)
    random_network(tmp_path / "dense.bin", dense=(4,))
    (tmp_path / "over.epd").write_text("k7/8/K7/8/8/8/8/8 w - - 0 1\n")
    (tmp_path / "run.safetensors").write_bytes(b"weights")
    for arguments, status, message in [
        (["half.bin"], 1, "half.bin: games need Chess768 or king buckets as inputs, not HalfKAv2_hm"),
        (["dense.bin"], 1, "dense.bin: games need a network without dense layers"),
        (["run.safetensors"], 1, "run.safetensors: games need an exported network"),
        (["missing.bin"], 1, "missing.bin"),
        (["random.bin", "--openings", "over.epd"], 1, "over.epd: has no position from which"),
        (["random.bin", "--out", "material.bin", "--force"], 2, "is also an input"),
        (["random.bin", "--out", "over.epd"], 1, "already exists"),
        (["random.bin", "--random-plies", 0], 2, "would be the same"),
        (["random.bin", "--games", 10**12], 2, "--games: must be"),
    ]:
        found, _, error = command("play", "--pgn", "games.pgn", networks[0], *arguments)
        assert (found, message in error) == (status, True), error
    assert not (tmp_path / "games.pgn").exists()


@pytest.mark.parametrize("name", ["network.bin", "network.json"])
def test_games_never_replace_a_file_of_the_run_that_plays(name, command, tmp_path):
    material_network(tmp_path / "network.bin")
    before = (tmp_path / name).read_bytes()
    status, _, error = command("play", tmp_path, tmp_path, "--pgn", tmp_path / name, "--force")
    assert (status, "is also an input" in error, (tmp_path / name).read_bytes()) == (2, True, before)


def test_the_function_returns_the_commands_report_and_prints_nothing(networks, play, capsys):
    counts = []
    report = dp.play(*networks, games=4, nodes=100, progress=counts.append)
    assert (capsys.readouterr().out, sum(counts)) == ("", 4)
    assert report == play(*networks, "--games", 4)[0]


def test_a_network_without_its_description_plays_as_its_flags_state(networks, play, tmp_path):
    layout = [0, 1] * 16
    random_network(tmp_path / "bare.bin", dp.KingBuckets(layout), hidden=8)
    options = "bare.bin", networks[0], "--games", 2, "--openings", dp.sample_path()
    described = play(*options)[0]
    (tmp_path / "bare.json").unlink()
    stated = "--features", "KingBuckets", "--king-buckets", ",".join(map(str, layout)), "--hidden", 8
    assert play(*options, *stated)[0] == described


def test_students_t_has_its_published_values():
    assert [students_t(n) for n in (1, 2, 10, 10**6)] == pytest.approx([12.706, 4.303, 2.228, 1.960], abs=2e-3)


def test_elo_follows_the_score_and_stays_finite_after_a_sweep():
    assert elo_of_pairs([1, 0.5] * 50)[0] == pytest.approx(400 * math.log10(3))
    for elo, error in (elo_of_pairs([1.0] * 10), elo_of_seeds(np.ones((3, 3, 2)))):
        assert 0 < error < elo < 1000
    assert elo_of_pairs([0.0] * 10)[0] == pytest.approx(-elo_of_pairs([1.0] * 10)[0])


def test_errors_cover_the_truth_95_times_in_100():
    rng = np.random.default_rng(0)

    def match(elo):
        return rng.binomial(4, 1 / (1 + 10 ** (-elo / 400)), 100) / 4

    by_pairs = np.array([elo_of_pairs(match(80)) for _ in range(400)])
    assert 0.92 < np.mean(abs(by_pairs[:, 0] - 80) <= by_pairs[:, 1]) < 0.98


def seeds_scores(rng, truth, seeds, pairs, spread, shared=0.0):
    """Of two recipes whose networks' strengths have that spread, and so much of their luck in common."""
    own, other, common = rng.normal(0, spread, (3, seeds))
    own, other = (luck * math.sqrt(1 - shared) + common * math.sqrt(shared) for luck in (own, other))
    chances = 1 / (1 + 10 ** (-(truth + own[:, None] - other) / 400))
    return rng.binomial(2, chances[:, :, None], (seeds, seeds, pairs)) / 2


@pytest.mark.parametrize(
    ("seeds", "pairs", "spread", "shared"),
    [(2, 75, 30, 0), (3, 34, 0, 0), (3, 34, 15, 0), (3, 34, 50, 0), (12, 8, 30, 0), (12, 8, 50, 0.8), (40, 1, 20, 0)],
)
def test_errors_over_seeds_cover_the_truth_and_are_not_much_too_wide(seeds, pairs, spread, shared):
    rng = np.random.default_rng(1)
    elos, errors = np.transpose(
        [elo_of_seeds(seeds_scores(rng, 20, seeds, pairs, spread, shared)) for _ in range(1500)]
    )
    assert np.mean(abs(elos - 20) <= errors) > 0.935
    assert np.median(errors) < 1.3 * students_t(seeds - 1) * elos.std()


@pytest.mark.parametrize("truth", [0, 60, 150])
def test_errors_still_cover_the_truth_when_a_decided_match_stops(truth):
    rng, covered, stopped = np.random.default_rng(2), 0, 0
    for _ in range(300):
        scores = seeds_scores(rng, truth, 30, 1, 15)
        for seeds in range(2, 31):
            elo, error = elo_of_seeds(scores[:seeds, :seeds])
            if is_decided(elo, error, seeds**2):
                stopped += 1
                break
        covered += abs(elo - truth) <= error
    assert covered >= 0.935 * 300
    assert stopped == 0 if truth == 0 else stopped > 50
