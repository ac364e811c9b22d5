"""What does not fit is an error or, when lossy, is changed and counted. What has no place is left out and counted."""

import os

import pytest

import datapipe as dp
from tests.binary.models import NO_SCORE, POSITION_B, START, marlin_record, whole
from tests.games import Entry, entries_of

CHESS960 = Entry("1r2k1r1/pppppppp/8/8/8/8/PPPPPPPP/1R2K1R1 w KQkq - 0 1", "e1g1", 10, 0, 0)
NO_RIGHTS = CHESS960._replace(fen=CHESS960.fen.replace("KQkq", "-"), move="0000")


def clocked(clock):
    return POSITION_B._replace(fen=POSITION_B.fen.replace(" 7 ", f" {clock} "))


def at_ply(ply):
    return START._replace(fen=f"{START.fen[:-1]}{ply // 2 + 1}", ply=ply)


MISFITS = [
    ("binpack", at_ply(16384), "ply 16384", at_ply(16383), {"ply clamped": 1}),
    ("bin", clocked(128), "clock 128", clocked(127), {"halfmove clock clamped": 1}),
    ("viri", clocked(256), "clock 256", clocked(255), {"halfmove clock clamped": 1}),
    (
        "viri",
        POSITION_B._replace(score=-32768),
        "score -32768",
        POSITION_B._replace(score=-32767),
        {"score clamped": 1},
    ),
    (
        "viri",
        POSITION_B._replace(score=-32002),
        "score -32002",
        POSITION_B._replace(score=-32001),
        {"score clamped": 1},
    ),
    ("viri", START._replace(move="0000"), "needs a move", None, {"position without a move dropped": 1}),
    *(
        (
            name,
            CHESS960,
            "Chess960",
            NO_RIGHTS._replace(ply=-1),
            {f"Chess960 castling {what} dropped": 1 for what in ("rights", "move")},
        )
        for name in ("binpack", "bin")
    ),
]


@pytest.mark.parametrize(("suffix", "entry", "cause", "left", "changes"), MISFITS)
def test_a_misfit_is_an_error_unless_lossy(files, tmp_path, suffix, entry, cause, left, changes):
    positions, path = files.positions([START, entry]), tmp_path / f"out.{suffix}"
    with pytest.raises(dp.DataError, match=rf"out\.{suffix}: position 2: .*{cause}.*--lossy"):
        dp.write(path, positions)
    assert not path.exists()
    assert dp.write(path, positions, lossy=True)["changes"] == changes
    assert entries_of(dp.read(path)) == [START, left][: 2 if left else 1]


@pytest.mark.parametrize(
    ("suffix", "entry"),
    [("binpack", clocked(65535)), ("binpack", at_ply(16382)), ("bin", clocked(127)), ("bin", at_ply(65534))]
    + [("viri", entry) for entry in (CHESS960, clocked(255), at_ply(65534), START._replace(score=-32768))],
)
def test_the_largest_values_that_fit_are_kept(files, suffix, entry):
    assert files.decode(suffix, files.encode(suffix, [entry])) == [entry]


def test_the_first_misfit_is_numbered_through_the_whole_output(files, sample):
    bad = files.positions([CHESS960])
    with pytest.raises(dp.DataError, match=f"position {len(sample) + 1}: "):
        dp.write(os.devnull, [sample, bad, sample, bad], format="binpack", threads=4)


@pytest.mark.parametrize("suffix", ["binpack", "bin", "bullet", "marlin"])
def test_a_missing_result_is_an_error_or_a_counted_draw(tmp_path, suffix):
    positions, path = dp.Positions.from_fens([POSITION_B.fen.rsplit(" ", 2)[0]]), tmp_path / f"out.{suffix}"
    with pytest.raises(dp.DataError, match=r"position 1: .*result.*--lossy"):
        dp.write(path, positions)
    changes = dp.write(path, positions, lossy=True)["changes"]
    assert changes["missing result written as a draw"] == 1
    assert changes.get("missing ply written as 0") == (None if suffix in ("bullet", "marlin") else 1)
    assert [(entry.score, entry.result) for entry in entries_of(dp.read(path))] == [(None, 0)]


def test_a_missing_score_is_never_negated(files, tmp_path):
    positions, path = files.positions([POSITION_B._replace(score=NO_SCORE)]), tmp_path / "out.marlin"
    assert dp.write(path, positions)["changes"] == {"move left out": 1, "missing score written as 32002": 1}
    assert path.read_bytes()[28:30] == NO_SCORE.to_bytes(2, "little")


def test_what_is_left_out_is_counted(files):
    passed = Entry("4k3/8/8/3pP3/8/8/8/4K3 w - d6 0 9", "e5d6", 1, 16, 0)
    changes = dp.write(os.devnull, files.positions([START, POSITION_B, passed]), format="bullet")["changes"]
    counts = {
        "move": 3,
        "ply": 3,
        "mover's colour": 1,
        "castling rights": 1,
        "en-passant square": 1,
        "halfmove clock": 1,
    }
    assert changes == {f"{name} left out": count for name, count in counts.items()}


def test_a_ply_that_a_fullmove_number_cannot_give_is_counted(files, tmp_path):
    report = dp.write(tmp_path / "out.viri", files.positions([POSITION_B._replace(ply=78)]))
    assert report["changes"] == {"ply changed by one to agree with the mover": 1}
    assert whole(tmp_path / "out.viri").ply.tolist() == [79]


def test_numbers_too_large_to_read_are_errors_unless_lossy(files):
    record = marlin_record(POSITION_B)
    low_score, late = record[:28] + b"\0\x80" + record[30:], record[:26] + b"\xff\xff" + record[28:]
    game = files.encode("viri", [POSITION_B])[:34] + b"\0\x80" + bytes(4)
    for suffix, data, field, value in [
        ("marlin", low_score, "score", 32767),
        ("marlin", late, "ply", 65535),
        ("viri", game, "score", 32767),
    ]:
        with pytest.raises(dp.DataError, match=r"offset 0: .*--lossy"):
            files.decode(suffix, data)
        assert getattr(files.decode(suffix, data, lossy=True)[0], field) == value
