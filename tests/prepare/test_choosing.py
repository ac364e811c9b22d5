"""What `convert` and `check` leave out when asked to, and what they say about it."""

import json

import pytest

import datapipe as dp
from tests.binary.models import POSITION_B, START, whole
from tests.games import entries_of, plain_text, random_game, write_plain

EACH_GAME = [random_game(seed, plies=30) for seed in range(60)]
GAMES = [entry for game in EACH_GAME for entry in game]


@pytest.fixture
def plain(tmp_path):
    return write_plain(tmp_path / "in.plain", GAMES)


@pytest.fixture
def convert(command, tmp_path):
    """The entries written, and the report."""

    def run(*arguments, suffix="binpack"):
        status, out, errors = command("convert", *arguments, tmp_path / f"out.{suffix}", "--force", "--json")
        assert status == 0, errors
        return entries_of(dp.read(tmp_path / f"out.{suffix}")), json.loads(out)

    return run


def recipe(folder, text):
    (folder / "recipe.toml").write_text(f"version = 1\n{text}")
    return "--recipe", folder / "recipe.toml"


def test_where_keeps_what_it_is_true_of_in_read_convert_and_check(plain, convert, command, tmp_path):
    wanted = [entry for entry in GAMES if entry.score > 0 and entry.ply > 3]
    assert entries_of(dp.read(dp.Source(plain, where="score > 0"), where="ply > 3")) == wanted
    entries, report = convert(plain, "--where", "score > 0 and ply > 3")
    assert entries == wanted and report["left_out"] == {"where": len(GAMES) - len(wanted)}
    _, out, _ = command("check", plain, "--where", "score > 0 and ply > 3", "--salvage", tmp_path / "a.bin", "--json")
    (checked,) = json.loads(out)["files"]
    assert (checked["positions"], checked["selected"]) == (len(GAMES), len(wanted))
    assert entries_of(dp.read(tmp_path / "a.bin")) == wanted
    assert command("convert", plain, tmp_path / "b.bin", "--where", "scor > 0")[0] == 2


def test_the_limit_counts_kept_positions_and_nothing_after_them_is_read(plain, convert, command, tmp_path):
    plain.write_text(plain_text(GAMES) + "damage\n")
    entries, report = convert(plain, "--limit", len(GAMES))
    assert entries == GAMES and report["read"] == len(GAMES) and report["reached_limit"]
    assert command("convert", plain, tmp_path / "more.bin", "--limit", len(GAMES) + 1)[0] == 1
    assert convert(plain, "--limit", 7, "--where", "ply == 2")[0] == [game[2] for game in EACH_GAME[:7]]
    assert sorted(convert(plain, "--limit", 50, "--shuffle")[0]) == sorted(GAMES[:50])


@pytest.mark.parametrize("step", [["--dedup"], ["--skip", "capture"], ["--interleave"]])
def test_the_limit_gives_the_start_of_the_whole_output(plain, convert, step):
    assert convert(*step, "--limit", 100, plain, plain)[0] == convert(*step, plain, plain)[0][:100]


def test_a_sample_is_whole_games_that_the_seed_and_not_the_format_picks(plain, convert, tmp_path):
    def games(*arguments):
        entries = convert(*arguments)[0]
        chosen = [game for game in EACH_GAME if game[-1] in entries]
        assert entries == [entry for game in chosen for entry in game]
        return chosen

    dp.write(tmp_path / "in.viri", dp.read(plain))
    half = games(plain, "--sample", 0.5)
    assert 18 < len(half) < 42
    assert half == games(tmp_path / "in.viri", "--sample", 0.5) != games(plain, "--sample", 0.5, "--seed", 1)
    assert all(game in half for game in games(plain, "--sample", 0.2)) and games(plain, "--sample", 1) == EACH_GAME


@pytest.mark.parametrize("option", ["--sample=0", "--sample=5", "--sample=nan", "--sample=1%", "--limit=0"])
def test_a_wrong_share_or_limit_is_wrong_usage(plain, command, tmp_path, option):
    status, _, errors = command("convert", plain, tmp_path / "out.bin", option)
    assert status == 2 and option.split("=")[0] in errors


def test_a_recipe_gives_convert_the_rows_that_it_gives_a_stream(plain, convert, command, tmp_path):
    write_plain(tmp_path / "other.plain", random_game(99))
    sources = '[[sources]]\npath = "in.plain"\nscore_scale = 2\n[[sources]]\npath = "other.plain"\nwhere = "ply > 20"\n'
    flags = recipe(tmp_path, f'match = "none"\nskip = "capture"\nholdout = 0.3\nwhere = "score < 100"\n{sources}')
    with dp.Stream.load(flags[1]).open(epochs=1) as batches:
        streamed = entries_of(batch.positions for batch in batches)
    assert sorted(convert(*flags)[0]) == sorted(streamed) and 100 < len(streamed) < len(GAMES) * 0.7
    assert not (tmp_path / "out.holdout.binpack").exists()
    assert len(convert(*flags, "--skip", "none", "--holdout", 0, "--where", "ply >= 0")[0]) > len(GAMES)
    assert [file["path"][-8:] for file in json.loads(command("check", *flags, "--json")[1])["files"]] == [
        "in.plain",
        "er.plain",
    ]


def test_what_a_recipe_leaves_out_is_as_in_a_stream(convert, tmp_path):
    dp.write(tmp_path / "in.binpack", whole(dp.sample_path())[:5000])
    spelt = convert(tmp_path / "in.binpack", "--skip", "default", "--match", "default", "--max-copies", 2)[0]
    assert convert(*recipe(tmp_path, '[[sources]]\npath = "in.binpack"\n'))[0] == spelt and len(spelt) < 4000


@pytest.mark.filterwarnings("ignore:.*1 file with an unknown suffix .README.md")
def test_a_folder_stands_for_its_data_files_compressed_or_not(convert, command, tmp_path):
    (folder := tmp_path / "data").mkdir()
    (folder / "README.md").write_text("Three games.")
    for name, game in zip(("a.csv.bz2", "b.viri.xz", "c.plain.zip"), EACH_GAME, strict=False):
        assert command("convert", write_plain(tmp_path / "game.plain", game), folder / name)[0] == 0
    (folder / "c.plain.zip").rename(folder / "c.zip")
    assert convert(folder)[0] == EACH_GAME[0] + EACH_GAME[1] + EACH_GAME[2]
    assert len(json.loads(command("check", folder, "--json")[1])["files"]) == 3


def test_an_unfinished_game_can_be_left_out_as_the_error_says(data, convert, command, tmp_path):
    path = data / "cases/unfinished-game.pgn"
    everything = entries_of(dp.read(path))
    assert len(everything) == 4 and [entry.result for entry in everything].count(None) == 2
    status, _, errors = command("convert", path, tmp_path / "out.binpack")
    assert status == 1 and "--drop-unfit" in errors
    entries, report = convert(path, "--drop-unfit")
    assert entries == [entry for entry in everything if entry.result is not None]
    assert (report["written"], report["changes"]) == (2, {"position without a result dropped": 2})


@pytest.mark.parametrize(
    ("suffix", "unfit", "trait"),
    [
        ("binpack", [entry._replace(ply=entry.ply + 16384) for entry in EACH_GAME[0]], "with too large a ply"),
        ("bin", [POSITION_B._replace(fen=POSITION_B.fen.replace(" 7 ", " 200 "))], "with too large a halfmove clock"),
        ("plain", [START._replace(fen="4k3/8/8/8/8/8/8/RK5R w HA - 0 1", move="a1a2")], "with Chess960 castling"),
        ("viri", [START._replace(move="0000")], "without a move"),
        ("epd", [START._replace(score=32500)], "with too large a score"),
    ],
)
def test_each_kind_of_misfit_can_be_left_out_and_is_counted(tmp_path, suffix, unfit, trait):
    given = whole(write_plain(tmp_path / "in.plain", [*unfit, *EACH_GAME[1], *unfit]))
    report = dp.write(tmp_path / f"out.{suffix}", given, drop_unfit=True, lossy=True)
    assert (report["positions"], report["changes"]) == (
        len(EACH_GAME[1]),
        {f"position {trait} dropped": 2 * len(unfit)},
    )
    assert entries_of(dp.read(tmp_path / f"out.{suffix}")) == EACH_GAME[1]
    with pytest.warns(dp.DataWarning, match=f"no position was written: position {trait} dropped"):
        dp.write(tmp_path / f"empty.{suffix}", given[: len(unfit)], drop_unfit=True)


@pytest.mark.filterwarnings("always::datapipe.errors.DataWarning")
@pytest.mark.parametrize(
    ("name", "text", "options", "cause"),
    [
        ("in.fen", START.fen, ["--drop-unfit"], "position without a result dropped (1)"),
        ("in.fen", f"{START.fen} [1.0]", ["--skip", "default"], "the skip rule"),
        ("in.fen", f"{START.fen} [1.0]", ["--where", "score > 0"], "--where took out 1"),
        ("in.fen", f"{START.fen} [1.0]", ["--sample", "1e-9"], "--sample took out 1"),
        ("in.fen", f"{START.fen} [1.0]", ["--holdout", "0.999999"], "--holdout took out 1"),
        ("in.fen", "8/8 w - -", ["--on-error", "skip"], "passed over as damage"),
        ("in.pgn", f'[FEN "{START.fen}"]\n[Result "1-0"]\n\n1-0', [], "no game has a move"),
        ("in.fen", "", [], None),
    ],
)
def test_a_conversion_that_writes_nothing_says_why(command, tmp_path, name, text, options, cause):
    (tmp_path / name).write_text(text + "\n")
    status, _, errors = command("convert", tmp_path / name, tmp_path / "out.binpack", *options)
    assert status == 0 and (cause in errors.partition("no position was written: ")[2] if cause else not errors)
