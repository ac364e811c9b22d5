"""Damage to .bin, bulletformat, marlinformat and viriformat, and files of several segments."""

import random

import chess
import numpy as np
import pytest

import datapipe as dp
from datapipe.formats.table import load_format
from tests.binary.models import POSITION_B, START, bullet_record, marlin_record, same, viri_game, whole
from tests.games import Entry, entries_of, random_game, random_games

SIZES = {"bin": 40, "bullet": 32, "marlin": 32}
FORMATS = [*SIZES, "viri"]


def patched(data, at, new):
    return data[:at] + new + data[at + len(new) :]


@pytest.mark.parametrize("suffix", FORMATS)
def test_segments_change_no_row_or_flag(files, sample, monkeypatch, suffix):
    path = files.save(suffix, files.encode(suffix, sample[:20_000]))
    (expected,) = dp.read(path)
    monkeypatch.setattr(load_format(suffix), "segment_bytes", 10_007 if suffix == "viri" else 70_001)
    for source in (path, files.save(f"{suffix}.zst", files.encode(f"{suffix}.zst", expected))):
        blocks = list(dp.read(source, threads=3))
        assert len(blocks) > 5 and same(dp.Positions.concatenate(blocks), expected)


@pytest.mark.parametrize("suffix", ["viri", "bin"])
def test_a_game_may_be_longer_than_a_segment(files, monkeypatch, suffix):
    entries = [*random_game(1, plies=10), *random_game(2, plies=300), *random_games(3, seed=5)]
    path = files.save(suffix, files.encode(suffix, entries))
    monkeypatch.setattr(load_format(suffix), "segment_bytes", 101)
    monkeypatch.setattr(load_format(suffix), "reach", 1 << 20)
    assert entries_of(dp.read(path)) == entries


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_count_of_positions_reads(files, suffix):
    positions = files.positions(random_games(3, seed=5))
    expected = whole(files.save(suffix, files.encode(suffix, positions)))
    for count in (1, 15, 16, 17, 18, 63, 64, 65, 129):
        assert same(whole(files.save(suffix, files.encode(suffix, positions[:count]))), expected[:count])


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_truncation_is_an_error_at_the_cut_record(files, suffix):
    first, second = files.encode(suffix, [POSITION_B]), files.encode(suffix, random_game(0, plies=6))
    second = second[: SIZES.get(suffix)]
    for size in range(1, len(second)):
        sound, faults = files.salvage(suffix, first + second[:size])
        assert len(sound) == 1 and [fault[:2] for fault in faults] == [(len(first), len(first) + size)]
    with pytest.raises(dp.DataError, match=rf"given\.{suffix}: offset {len(first)}: .*truncated"):
        files.decode(suffix, first + second[:-1])


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_zeroed_block_is_one_fault_and_invents_nothing(files, suffix):
    data = files.encode(suffix, random_games(30, seed=6, plies=30))
    expected, chance = files.decode(suffix, data), random.Random(0)
    for _ in range(120):
        start, size = chance.randrange(len(data) - 600), chance.choice((128, 512))
        sound, faults = files.salvage(suffix, patched(data, start, bytes(size)))
        assert len(faults) == 1 and faults[0].start <= start + 24 and start + size - 8 <= faults[0].end
        left = iter(expected)
        assert all(entry in left for entry in entries_of([sound]))
        assert len(sound) >= len(expected) - (size // 4 + 60 if suffix == "viri" else size // 32 + 3)


@pytest.mark.parametrize("suffix", SIZES)
def test_a_record_with_a_flipped_bit_is_refused_or_valid_by_python_chess(files, suffix):
    size, entries = SIZES[suffix], random_games(8, seed=7, chess960=suffix == "marlin")[::23]
    records = np.frombuffer(files.encode(suffix, entries), np.uint8).reshape(-1, 1, size)
    flipped = records ^ np.packbits(np.eye(8 * size, dtype=bool), axis=1)
    sound, faults = files.salvage(suffix, flipped.tobytes())
    assert len(sound) * size + sum(fault.end - fault.start for fault in faults) == flipped.size
    assert 0.15 < len(sound) * size / flipped.size < 0.65
    for entry in set(entries_of([sound])):
        board, move = entry.board(), chess.Move.from_uci(entry.move)
        assert [len(board.pieces(chess.KING, colour)) for colour in chess.COLORS] == [1, 1]
        assert not board.was_into_check() and not board.pawns & chess.BB_BACKRANKS
        assert board.fen() == entry.fen  # It drops rights and en-passant squares that cannot be.
        assert not move or board.is_castling(move) or board.is_pseudo_legal(move)


def test_a_game_with_a_flipped_bit_is_refused_or_legal_by_python_chess(files):
    data, good = viri_game(random_game(3, chess960=True, plies=24)), viri_game([POSITION_B])
    flips = (patched(data, bit // 8, bytes([data[bit // 8] ^ 1 << bit % 8])) for bit in range(8 * len(data)))
    sound, faults = files.salvage("viri", good.join(flips))
    assert len(faults) > 3 * len(data) and sound.fens().count(POSITION_B.fen) > 7 * len(data)
    for entry in set(entries_of([sound])):
        assert entry.board().is_legal(chess.Move.from_uci(entry.move))


@pytest.mark.parametrize(("suffix", "make"), [("bullet", bullet_record), ("marlin", marlin_record)])
@pytest.mark.parametrize(
    ("fen", "cause"),
    [
        ("P3k3/8/8/8/8/8/8/4K3 w - - 0 1", "first or last rank"),
        ("4k3/8/8/8/8/P7/PPPPPPPP/4K3 w - - 0 1", "8 pawns"),
        ("4k3/8/8/8/8/NN6/NNNNNNNN/NNNNKNNN w - - 0 1", "16 pieces"),
        ("4k3/8/8/8/8/8/4R3/4K3 w - - 0 1", "in check"),
        ("8/8/8/8/8/8/4k3/4K3 b - - 0 1", "in check"),
    ],
)
def test_an_impossible_position_is_named(files, suffix, make, fen, cause):
    with pytest.raises(dp.DataError, match=f"offset 32: .*{cause}"):
        files.decode(suffix, make(START) + make(Entry(fen, "0000", 0, 0, 0)))


@pytest.mark.parametrize(
    ("suffix", "at", "new", "cause"),
    [
        ("bullet", 8, b"\x86", "garbled"),
        ("bullet", 8, b"\xd5", "king"),
        ("marlin", 8, b"\x55", "one king"),
        ("marlin", 8, b"\x04", "one king"),
        ("bullet", 23, b"\x10", "garbled"),
        ("bullet", 26, b"\3", "result"),
        ("bullet", 27, b"\5", "king squares"),
        ("bullet", 27, b"\x3e\x3c", "king squares"),
        ("bullet", 28, b"\x46", "king squares"),
        ("marlin", 8, b"\x75", "garbled"),
        ("marlin", 8, b"\x65", "castling"),
        ("marlin", 24, b"\xc1", "en-passant"),
        ("marlin", 24, b"\x94", "en-passant"),
        ("marlin", 30, b"\3", "result"),
        ("bin", 31, b"\x80", "must be zero"),
        ("bin", 34, b"\0\1", "move"),
        ("bin", 38, b"\2", "result"),
        ("viri", 30, b"\3", "result"),
        ("viri", 32, b"\0\0", "move"),
        ("viri", 33, b"\xcd", "move"),
    ],
)
def test_an_impossible_field_is_named(files, suffix, at, new, cause):
    with pytest.raises(dp.DataError, match=f"offset 0: .*{cause}"):
        files.decode(suffix, patched(files.encode(suffix, [POSITION_B]), at, new))


def test_a_game_may_not_leave_its_king_in_check(files):
    for fen, move in [("4k3/4r3/8/8/8/8/4B3/4K3 w - - 0 1", "e2d3"), ("4kr2/8/8/8/8/8/8/4K2R w K - 0 1", "e1g1")]:
        with pytest.raises(dp.DataError, match="impossible move"):
            files.decode("viri", viri_game([Entry(fen, move, 0, 0, 0)]))


def test_an_impossible_move_is_quoted_with_its_position(files):
    first, second = "4k3/8/8/8/8/8/4B3/4K3 w - - 3 9", "4k3/8/8/8/8/3B4/8/4K3 b - - 4 9"
    game = [Entry(first, "e2d3", 0, 16, 0), Entry(second, "e8e7", 0, 17, 0)]
    to_e6 = {  # Where the second move is, and the move e8e6 in that format.
        "viri": (game, 36, (chess.E8 | chess.E6 << 6).to_bytes(2, "little")),
        "bin": (game, 74, (chess.E8 << 6 | chess.E6).to_bytes(2, "little")),
        "binpack": (game[1:], 32, (chess.E8 << 8 | chess.E6 << 2).to_bytes(2, "big")),
    }
    for suffix, (entries, at, move) in to_e6.items():
        with pytest.raises(dp.DataError, match=f"impossible move:? e8e6 in {second}"):
            files.decode(suffix, patched(files.encode(suffix, entries), at, move))


def test_other_writers_habits_are_accepted(files):
    after = Entry("4k3/8/8/8/4P3/8/8/4K3 b - - 0 1", "e8e7", 0, 1, 0)
    record, game = marlin_record(after), viri_game([after])
    assert files.decode("marlin", patched(record, 24, bytes([128 + chess.E3])))[0].fen == after.fen  # No captor.
    assert files.decode("viri", patched(game, 24, bytes([128 + chess.E3]))) == [after]
    assert files.decode("marlin", patched(record, 31, b"\7"))[0].fen == after.fen  # The spare byte.
    assert files.decode("marlin", patched(record, 26, bytes(2)))[0].ply == -1  # No fullmove number.
    assert files.decode("viri", record + bytes(4) + patched(game, 26, bytes(2))) == [after]  # And a game of no moves.
    assert files.decode("bin", patched(files.encode("bin", [after]), 39, b"\0")) == [after]


def test_what_a_format_leaves_free_may_hold_anything(files):
    def same_read(suffix, at, new):
        data = files.encode(suffix, [POSITION_B])
        return files.decode(suffix, patched(data, at, new)) == files.decode(suffix, data)

    assert same_read("bullet", 29, b"\x7f\0\0") and same_read("bullet", 29, b"\xff\xfe\xfd")
    for suffix in ("marlin", "viri"):
        assert same_read(suffix, 10, b"\xff\x55\xdd" + bytes(range(11)))  # The piece list's unused part.
        assert same_read(suffix, 24, b"\x80")  # a1 for no en-passant square.
    assert same_read("viri", 33, b"\x3d")  # A promotion piece on a king's move.


@pytest.mark.parametrize("code", [0, 0x0041, 0x1040, 0xFFC7, 0x9040, 0xFFF6])
def test_what_stockfish_writes_for_no_move_is_none(files, code):
    data = patched(files.encode("bin", [POSITION_B]), 34, code.to_bytes(2, "little"))
    assert files.decode("bin", data) == [POSITION_B._replace(move="0000")]


@pytest.mark.parametrize("code", [0, 0xFFD8, 0xBF1C, 0xC100, 0xBFD8])
def test_what_stockfish_writes_for_no_move_in_a_binpack_is_none(files, code):
    data = patched(files.encode("binpack", [POSITION_B]), 32, code.to_bytes(2, "big"))
    assert files.decode("binpack", data) == [POSITION_B._replace(move="0000")]


def test_games_after_a_truncated_one_are_found_again(files):
    cut, games = viri_game(random_game(1, plies=10)), [random_game(seed, plies=10) for seed in (2, 3)]
    for size in range(1, len(cut) - 4):
        sound, faults = files.salvage("viri", cut[:size] + b"".join(map(viri_game, games)))
        assert faults[0].start == 0 and entries_of([sound]) in (games[0] + games[1], games[1])


def test_a_game_past_the_last_ply_is_refused(files):
    data = viri_game(random_game(1, plies=10))
    with pytest.raises(dp.DataError, match="limit of ply 65535"):
        files.decode("viri", patched(data, 26, (32768).to_bytes(2, "little")))


@pytest.mark.parametrize("suffix", FORMATS)
def test_noise_is_one_fault(files, suffix):
    sound, faults = files.salvage(suffix, random.Random(0).randbytes(100_000))
    assert (len(sound), [fault[:2] for fault in faults]) == (0, [(0, 100_000)])
