"""Every binary format against bytes that were made without this package."""

import hashlib

import pytest
import zstandard

import datapipe as dp
from tests.binary.models import POSITION_B, START, bullet_record, marlin_record, same, viri_game, whole
from tests.games import Entry, entries_of, random_game

AFTER_E4 = Entry("rnbqkbnr/pppppppp/8/8/4P3/8/PPPP1PPP/RNBQKBNR b KQkq - 0 1", "e7e5", -20, 1, -1)
MARLIN_START = "ffff00000000ffff 1642256100000000888888889ecaade9 40 00 0100"
WORKED = {
    "binpack": ([POSITION_B], "42494e50 22000000 1000000000001040 0a0f" + "00" * 14 + "3cd0 012b 404f 0007 0000"),
    "bullet": (
        [START, POSITION_B],
        "ffff00000000ffff 1342253100000000888888889bcaadb9 1900 02 04 04 000000"
        "1000000000001040 850d0000000000000000000000000000 6aff 00 04 06 000000",
    ),
    "marlin": (
        [START, POSITION_B],
        f"{MARLIN_START} 1900 02 00 4010000000000010 050d0000000000000000000000000000 c0 07 2800 9600 02 00",
    ),
    "viri": ([START._replace(score=10), AFTER_E4], f"{MARLIN_START} 0000 02 00 0c07 0a00 3409 1400 00000000"),
}


@pytest.mark.parametrize("suffix", WORKED)
def test_worked_examples_have_their_bytes(files, suffix):
    entries, digits = WORKED[suffix]
    assert files.encode(suffix, entries) == bytes.fromhex(digits)
    read = files.decode(suffix, bytes.fromhex(digits))
    assert [(entry.score, entry.result) for entry in read] == [(entry.score, entry.result) for entry in entries]


@pytest.mark.parametrize("chess960", [False, True])
def test_records_and_games_equal_those_made_with_python_chess(files, chess960):
    games = [random_game(seed, chess960=chess960) for seed in range(25)]
    entries = [entry for game in games for entry in game]
    positions = files.positions(entries)
    assert files.encode("bullet", positions) == b"".join(map(bullet_record, entries))
    assert files.encode("marlin", positions) == b"".join(map(marlin_record, entries))
    assert files.encode("viri", positions) == b"".join(map(viri_game, games))


@pytest.mark.parametrize(
    ("name", "suffixes"),
    [("nnue-pytorch-small", ["binpack", "plain.zst"]), ("rare-moves", ["binpack", "bin", "plain.zst"])],
)
def test_reference_twins_convert_to_each_other_byte_for_byte(files, data, name, suffixes):
    twins = {suffix: data / f"reference/{name}.{suffix}" for suffix in suffixes}
    positions = whole(twins["binpack"])
    for suffix, path in twins.items():
        assert same(whole(path), positions)
        with (zstandard.open if suffix.endswith(".zst") else open)(path, "rb") as file:
            assert files.encode(suffix.removesuffix(".zst"), positions) == file.read()


def test_the_reference_as_bin_has_stockfishs_hash(files, reference):
    digest = hashlib.sha256(files.encode("bin", whole(reference))).hexdigest()
    assert digest == "cbbed95b180253fa173edc169ca93c2f8cb192b19698e1af2c4590037ef53a8c"


@pytest.mark.parametrize("suffix", ["bin", "viri"])
@pytest.mark.parametrize("name", ["nnue-pytorch-small", "rare-moves"])
def test_the_reference_loses_nothing_in_a_format_with_moves(files, data, name, suffix):
    positions = whole(data / f"reference/{name}.binpack")
    assert same(whole(files.save(suffix, files.encode(suffix, positions))), positions)


def test_binary_cases_give_their_results(files, data):
    cases = data / "cases"
    steps = [("e2e4", -31999), ("c7c5", -1500), ("g1f3", 254)]
    assert [entry[1:3] for entry in entries_of(dp.read(cases / "big-score-step.binpack"))] == steps
    assert [entry[1:3] for entry in entries_of(dp.read(cases / "concatenated.binpack"))] == steps * 2
    assert entries_of(dp.read(cases / "one-game.viri")) == WORKED["viri"][0]
    assert entries_of(dp.read(cases / "two.marlin")) == [entry._replace(move="0000") for entry in (START, POSITION_B)]
    for name in ("big-score-step.binpack", "one-game.viri", "two.marlin", "two.bullet"):
        assert files.encode(name.split(".")[1], whole(cases / name)) == (cases / name).read_bytes()
    for suffix in ("marlin", "bullet"):
        assert files.encode(suffix, whole(cases / "two.txt")) == (cases / f"two.{suffix}").read_bytes()
    assert len(files.encode("binpack", whole(cases / "illegal-ep-chain.plain"))) == 44
    assert files.encode("binpack", whole(cases / "castling-both-spellings.plain"))[40:42] == b"\0\1"  # One follower.


@pytest.mark.parametrize(("name", "sound"), [("truncated", []), ("truncated-then-good", ["e2e4", "c7c5", "g1f3"])])
def test_truncated_cases_deliver_nothing_and_salvage_what_is_sound(files, data, name, sound):
    path = data / f"cases/{name}.binpack"
    with pytest.raises(dp.DataError, match=rf"{name}\.binpack: offset 0: "):
        next(dp.read(path))
    assert files.salvage("binpack", path.read_bytes())[0].moves() == sound
