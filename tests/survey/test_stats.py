import itertools
import json
import tracemalloc
from collections import Counter

import chess
import numpy as np
import pytest

import datapipe as dp
from datapipe.jobs.stats.distinct import CAPACITY, HashSample
from tests.games import entries_of, random_game, write_plain
from tests.platforms import ESCAPE, needs


@pytest.fixture
def stats(command):
    def run(*arguments):
        status, out, err = command("stats", "--json", *arguments)
        assert status == 0, err
        return json.loads(out)

    return run


@pytest.fixture(scope="module")
def played():
    """Real games, whose scores and results agree."""
    return entries_of([next(dp.read(dp.sample_path()))[:12_000]])


def kinds(report):
    return [flag["kind"] for flag in report["flags"]]


def used(histogram):
    return {label: count for label, count in histogram.items() if count}


@pytest.mark.parametrize("suffix", [".plain", ".binpack", ".plain.zst"])
def test_counts_are_those_of_python_chess(stats, tmp_path, suffix):
    games = [random_game(seed, plies=plies) for seed, plies in enumerate([1, 2, 7, 40, 120, 120, 500] * 3)]
    entries = [entry._replace(score=entry.score * 3) for game in games for entry in game]
    path = tmp_path / f"games{suffix}"
    dp.write(path, dp.read(write_plain(tmp_path / "source.plain", entries)))
    report = stats(path)
    boards, histograms = [entry.board() for entry in entries], report["histograms"]

    assert (report["positions"], report["games"], report["chains"]) == (len(entries), len(games), len(games))
    assert report["longest_chain"] == max(map(len, games))
    assert report["duplicates"] == len(entries) - len({board.epd() for board in boards})
    assert used(histograms["pieces"]) == Counter(str(len(board.piece_map())) for board in boards)
    assert used(histograms["ply"]) == Counter(str(e.ply // 20 * 20) if e.ply < 300 else "300+" for e in entries)
    sizes = [
        max(s for s in (0, 1, 25, 50, 100, 200, 400, 800, 1600, 3200, 31000) if s <= abs(e.score)) for e in entries
    ]
    names = ("-" * (e.score < 0) + str(size).replace("31000", "mate") for e, size in zip(entries, sizes, strict=True))
    assert used(histograms["score"]) == Counter(names)
    assert used(histograms["result"]) == Counter(("draw", "win", "loss")[entry.result] for entry in entries)
    powers = [2 ** int(np.log2(len(game))) for game in games]
    assert used(histograms["chain_length"]) == Counter(f"{power}+" if power > 1 else "1" for power in powers)
    for_white = (entry.result if board.turn else -entry.result for entry, board in zip(entries, boards, strict=True))
    assert used(report["white_results"]) == Counter(("drawn", "won", "lost")[result] for result in for_white)


def test_nothing_is_flagged_in_the_sample_or_in_any_of_its_games(command, stats, played, tmp_path):
    status, out, _ = command("stats", dp.sample_path())
    assert status == 0
    assert "Nothing looks wrong" in out
    starts = [0, *(at for at in range(1, len(played)) if played[at].ply != played[at - 1].ply + 1)]
    for start, stop in itertools.pairwise(starts):
        write_plain(tmp_path / f"{start}.plain", played[start:stop])
    report = stats(tmp_path / "*.plain")
    assert len(report["files"]) > 50
    assert "contradicting_scores" not in kinds(report)


def test_the_reference_has_its_known_placeholders(stats, reference):
    report = stats(reference)
    assert (report["placeholder_zeros"], report["with_score"]) == (47_091, 434_921 - 10_200)
    assert kinds(report) == ["placeholder_zeros", "duplicates"]


def blacks(entry):
    return " b " in entry.fen


@pytest.mark.parametrize(
    ("spoil", "kind", "advice"),
    [
        (lambda e: e._replace(score=0) if e.ply % 7 == 0 else e, "placeholder_zeros", "false_zero"),
        (lambda e: e._replace(score=-e.score) if blacks(e) else e, "contradicting_scores", "one colour"),
        (lambda e: e._replace(result=-e.result) if blacks(e) else e, "contradicting_scores", "one colour"),
        (lambda e: e._replace(score=-e.score), "contradicting_scores", "--score-scale -1"),
        (lambda e: e._replace(result=(-1) ** len(e.fen)), "contradicting_scores", "other games"),
    ],
)
def test_a_small_spoiled_file_is_named_beside_a_large_sound_one(command, stats, played, tmp_path, spoil, kind, advice):
    bad = write_plain(tmp_path / "bad.plain", map(spoil, played[:4000]))
    (flag,) = stats(dp.sample_path(), bad)["flags"]
    assert (flag["kind"], flag["path"]) == (kind, str(bad))
    assert advice in flag["advice"]
    out = command("stats", dp.sample_path(), bad)[1]
    assert f"{flag['share']:.1%}" in out.split("Looks wrong")[1]
    assert max(map(len, out.splitlines())) <= 100


def test_duplicates_between_files_are_found_whatever_their_labels(stats, played, tmp_path):
    first = write_plain(tmp_path / "a.plain", played[:1000])
    second = write_plain(tmp_path / "b.plain", [e._replace(score=e.score + 1, ply=e.ply + 2) for e in played[:1000]])
    report = stats(first, second)
    assert report["duplicates"] == 1000 + report["files"][0]["duplicates"]
    assert (report["flags"][0]["kind"], report["flags"][0]["path"]) == ("duplicates", None)


def test_mover_castling_and_en_passant_tell_positions_apart_but_clocks_do_not(stats, tmp_path):
    states = ["w K d6 0 9", "w K - 0 9", "w - - 0 9", "b - - 0 9", "b - - 7 30"]
    (tmp_path / "a.fen").write_text("".join(f"4k3/8/8/3pP3/8/8/8/4K2R {state}\n" for state in states))
    assert stats(tmp_path / "a.fen")["duplicates"] == 1


def test_past_the_capacity_duplicates_are_an_estimate_that_no_thread_count_changes(command, stats, monkeypatch):
    paths = [dp.sample_path()] * 3
    exact = stats(*paths)
    monkeypatch.setattr("datapipe.jobs.stats.distinct.CAPACITY", 20_000)
    rough = stats(*paths, "--threads", 1)
    assert (exact["duplicates_estimated"], rough["duplicates_estimated"]) == (False, True)
    assert rough["duplicates"] == pytest.approx(exact["duplicates"], rel=0.015)
    assert stats(*paths, "--threads", 5) == rough
    assert "An estimated" in command("stats", *paths)[1]


def test_counting_distinct_hashes_takes_bounded_memory_and_is_not_swayed_by_a_common_one():
    sample, chance = HashSample(), np.random.default_rng(0)
    tracemalloc.start()
    for _ in range(100):
        sample.add(chance.integers(1 << 63, size=200_000))
        sample.add(np.full(20_000, 7))
    count, estimated = sample.count()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert estimated
    assert count == pytest.approx(20_000_000, rel=0.003)
    assert peak < 8 * 8 * CAPACITY


@needs("matplotlib")
@pytest.mark.parametrize(
    ("name", "text", "positions"),
    [("empty.binpack", "", 0), ("empty.plain", "", 0), (f"a $_{ESCAPE}$.fen", chess.Board().epd(), 1)],
)
def test_empty_and_unlabelled_files_are_described(command, stats, tmp_path, name, text, positions):
    (tmp_path / name).write_text(text)
    report = stats(tmp_path / name)
    assert (report["positions"], report["flags"]) == (positions, [])
    assert [report[f"with_{label}"] for label in ("score", "result", "ply", "move")] == [0] * 4
    status, out, _ = command("stats", tmp_path / name, "--plot", tmp_path / "plot.png")
    assert status == 0
    assert ESCAPE not in out
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("ignore::datapipe.errors.DataWarning")
def test_damage_stops_the_run_or_is_counted(command, stats, played, tmp_path):
    path = write_plain(tmp_path / "a.plain", [*played[:50], played[50]._replace(move="a1h7"), *played[51:100]])
    status, out, err = command("stats", path)
    assert (status, out) == (1, "")
    assert "a.plain: line 30" in err
    report = stats(path, "--on-error", "skip")
    assert (report["positions"], report["lost"]["ranges"]) == (99, 1)


def test_a_book_in_centipawns_that_is_read_from_the_wrong_side_is_flagged(stats, played, tmp_path):
    signs = ((entry, -1 if blacks(entry) else 1) for entry in played[::7] if abs(entry.score) < 800)
    lines = (f"{e.fen} [{(sign * e.result + 1) / 2}] {sign * e.score * 100 // 208}\n" for e, sign in signs)
    (tmp_path / "book.epd").write_text("".join(lines))
    assert kinds(stats(tmp_path / "book.epd")) == []
    (flag,) = stats(tmp_path / "book.epd", "--book-score", "mover")["flags"]
    assert "--book-score" in flag["advice"]


def test_no_bar_of_scores_holds_a_third_of_real_positions(stats, reference):
    report = stats(reference)
    assert max(report["histograms"]["score"].values()) < report["positions"] / 3


def test_a_recipe_and_where_give_the_counts_of_the_positions_that_they_keep(stats, tmp_path):
    positions = next(dp.read(dp.sample_path()))[:3000]
    (tmp_path / "data").mkdir()
    dp.write(tmp_path / "data/all.binpack", positions)
    halved = dp.Positions.concatenate(dp.read(tmp_path / "data/all.binpack", score_scale=0.5))
    dp.write(tmp_path / "kept.binpack", halved[(np.abs(halved.score) < 300) & (halved.ply % 5 > 0)])
    recipe = 'where = "ply < 0"\n[[sources]]\npath = "data"\nscore_scale = 0.5\nwhere = "abs(score) < 300"\n'
    (tmp_path / "recipe.toml").write_text(recipe)
    filtered, kept = (
        stats("--recipe", tmp_path / "recipe.toml", "--where", "ply % 5 > 0"),
        stats(tmp_path / "kept.binpack"),
    )
    assert 0 < kept["positions"] < 2400
    for name in ("positions", "games", "chains", "histograms", "duplicates"):
        assert filtered[name] == kept[name]
    assert stats("--recipe", tmp_path / "recipe.toml")["positions"] == 0
