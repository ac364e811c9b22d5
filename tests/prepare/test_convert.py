import errno
import json
import os
import signal
import subprocess
import sys
import tempfile

import pytest
import zstandard

import datapipe as dp
from datapipe.sample import sample_path
from tests.games import entries_of, plain_text, random_games, write_plain
from tests.platforms import NOT_FOUND, needs_links, needs_signals

DATAPIPE = [sys.executable, "-m", "datapipe"]
GAMES = random_games(30, seed=5, plies=60)


@pytest.fixture
def plain(tmp_path):
    return write_plain(tmp_path / "in.plain", GAMES)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_reference_files_convert_to_their_twins(data, tmp_path, command):
    folder = data / "reference"
    for source, suffix in (("plain.zst", "binpack"), ("binpack", "bin")):
        assert command("convert", folder / f"rare-moves.{source}", tmp_path / f"out.{suffix}")[0] == 0
        assert (tmp_path / f"out.{suffix}").read_bytes() == (folder / f"rare-moves.{suffix}").read_bytes()


def test_inputs_of_several_formats_are_joined_in_order(plain, tmp_path, command):
    other = write_plain(tmp_path / "other.plain", GAMES[:50])
    command("convert", other, tmp_path / "données 1.VIRI.gz")
    status, out, _ = command("convert", plain, tmp_path / "données*", tmp_path / "out.dat", "--to=binpack", "--json")
    assert (status, json.loads(out)["read"], json.loads(out)["written"]) == (0, len(GAMES) + 50, len(GAMES) + 50)
    assert entries_of(dp.read(tmp_path / "out.dat", format="binpack")) == GAMES + GAMES[:50]


def test_pipes_carry_only_data_and_the_summary_goes_to_standard_error(plain):
    arguments = [*DATAPIPE, "convert", "-", "-", "--from=plain.zst", "--to=plain", "--json"]
    run = subprocess.run(arguments, input=zstandard.compress(plain.read_bytes()), capture_output=True, check=True)
    assert run.stdout == plain.read_bytes()
    assert json.loads(run.stderr[run.stderr.index(b"{") :])["written"] == len(GAMES)


def test_the_summary_says_what_was_left_out_or_changed(data, plain, tmp_path, command):
    out = command("convert", plain, tmp_path / "out.bullet")[1]
    assert ["move", "left", "out", f"{len(GAMES):,}"] in map(str.split, out.splitlines())
    case = data / "cases/rule50-300-score-40000.plain"
    status, _, error = command("convert", case, tmp_path / "out.bin")
    assert (status, "--lossy" in error) == (1, True)
    changes = json.loads(command("convert", case, tmp_path / "out.bin", "--lossy", "--json")[1])["changes"]
    assert changes == {"score clamped": 1, "halfmove clock clamped": 1}


def test_scores_are_scaled(plain, tmp_path, command):
    command("convert", plain, tmp_path / "out.binpack", "--score-scale=2")
    assert entries_of(dp.read(tmp_path / "out.binpack")) == [one._replace(score=2 * one.score) for one in GAMES]


def test_damage_that_is_passed_over_is_counted_and_warned_of_once(tmp_path, command):
    (path := tmp_path / "in.plain").write_text(
        plain_text(GAMES[:9]) + "junk\ne\n" + plain_text(GAMES[9:]), newline="\n"
    )
    arguments = [*DATAPIPE, "convert", path, tmp_path / "out.plain", "--on-error=skip", "--match=uniform", "--json"]
    run = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert run.stderr.count("line 55") == 1
    assert (json.loads(run.stdout)["lost"], json.loads(run.stdout)["read"]) == ({"ranges": 1, "bytes": 6}, len(GAMES))


@pytest.mark.parametrize(
    ("existing", "options"),
    [("out.plain", []), ("out.holdout.plain", ["--holdout=0.5"]), ("out.00002.plain", ["--part-size=100"])],
)
def test_nothing_is_replaced_without_force(existing, options, plain, tmp_path, command):
    (tmp_path / existing).write_text("mine")
    (tmp_path / existing).chmod(0o600)
    status, _, error = command("convert", plain, tmp_path / "out.plain", *options)
    assert (status, f"{existing}: already exists; --force" in error) == (1, True)
    assert (names(tmp_path), (tmp_path / existing).read_text()) == (["in.plain", existing], "mine")
    assert command("convert", plain, tmp_path / "out.plain", "--force", *options)[0] == 0
    assert (tmp_path / existing).read_text().startswith("fen")
    assert (tmp_path / existing).stat().st_mode & 0o777 == (0o666 if os.name == "nt" else 0o600)


@pytest.mark.parametrize("link", [None, os.link, pytest.param(os.symlink, marks=needs_links)])
def test_an_input_is_never_written_over(link, plain, tmp_path, command):
    output = tmp_path / "link.plain" if link else plain
    if link:
        link(plain, output)
    for arguments in ([output], [tmp_path / "out.plain", "--holdout=0.5", "--holdout-out", output]):
        status, _, error = command("convert", plain, *arguments, "--force", "--shuffle")
        assert (status, "is also an input" in error) == (1, True)
    assert plain.read_text() == plain_text(GAMES)


def test_an_input_is_not_written_over_through_a_redirection(plain):
    with plain.open("rb") as reading, plain.open("ab") as appending:
        for arguments, streams in ((["-", plain], {"stdin": reading}), ([plain, "-"], {"stdout": appending})):
            command = [*DATAPIPE, "convert", *arguments, "--from=plain", "--to=plain", "--force"]
            assert b"is also an input" in subprocess.run(command, stderr=subprocess.PIPE, **streams).stderr
    assert plain.read_text() == plain_text(GAMES)


@pytest.mark.parametrize("options", [[], ["--part-size=5000", "--holdout=0.3"], ["--shuffle", "--dedup", "--memory=1"]])
def test_a_failed_run_leaves_no_output_and_keeps_the_old_one(options, tmp_path, command):
    (tmp_path / "in.plain").write_text(plain_text(GAMES) * 20 + "junk\n")
    (tmp_path / "out.binpack").write_text("mine")
    status, _, error = command("convert", tmp_path / "in.plain", tmp_path / "out.binpack", "--force", *options)
    assert (status, f"in.plain: line {120 * len(GAMES) + 1}: " in error) == (1, True)
    assert (names(tmp_path), (tmp_path / "out.binpack").read_text()) == (["in.plain", "out.binpack"], "mine")


def test_outputs_are_taken_back_when_a_later_one_cannot_be_named(plain, tmp_path, command, monkeypatch):
    def replace(source, target, replace=os.replace):
        if str(target).endswith("00002.plain"):
            raise OSError(errno.ENOSPC, "No space left on device", target)
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace)
    assert command("convert", plain, tmp_path / "out.plain", "--part-size=100")[0] == 1
    assert names(tmp_path) == ["in.plain"]


@needs_signals
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_no_output(number, tmp_path):
    arguments = [*DATAPIPE, "convert", "-", tmp_path / "out.binpack", "--from=plain", "--part-size=5000"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        while len(names(tmp_path)) < 3:
            run.stdin.write(plain_text(GAMES).encode())
            run.stdin.flush()
        run.send_signal(number)
        assert run.wait(60) == 128 + number
        assert b"Traceback" not in run.stderr.read()
    assert names(tmp_path) == []


def test_a_full_disk_is_a_clear_error(plain, tmp_path, command, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("needs /dev/full")
    assert command("convert", plain, "/dev/full", "--to=plain")[::2] == (
        1,
        "datapipe: /dev/full: No space left on device\n",
    )
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "r+b"))  # noqa: SIM115
    for step in ("--shuffle", "--dedup"):
        status, _, error = command("convert", sample_path(), tmp_path / "out.binpack", step, "--memory=1")
        assert (status, f"{tmp_path}: No space left on device, for temporary files" in error) == (1, True)
    assert names(tmp_path) == ["in.plain"]


def test_an_output_that_cannot_grow_is_named_and_removed(plain, tmp_path):
    resource = pytest.importorskip("resource", reason="Windows has no limit on the size of files")
    run = subprocess.run(
        [*DATAPIPE, "convert", plain, tmp_path / "out.plain"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr.splitlines()[-1]) == (1, f"datapipe: {tmp_path / 'out.plain'}: File too large")
    assert names(tmp_path) == ["in.plain"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("missing.plain out.plain", 1, f"missing.plain: {NOT_FOUND}"),
        ("out.plain", 2, "name the files to read"),
        ("in.plain https://127.0.0.1/out.plain?token=x", 1, "out.plain: a URL can only be read"),
        ("in.plain . --to=plain", 1, "is a folder"),
        ("in.plain no/out.plain", 1, "no/out.plain: No such file"),
        ("in.plain out.what", 1, "--to"),
        ("in.plain out.pgn", 1, "out.pgn: the pgn format can be read but not written"),
        ("in.plain -", 1, "--to"),
        ("in.plain out.plain --to=what", 2, "format must be one of"),
        ("- - out.plain --from=plain", 2, "only once"),
        ("- in.plain out.plain --from=plain --interleave", 2, "a pipe has none"),
        ("in.plain out.plain --holdout=1", 2, "share"),
        ("in.plain out.plain --holdout-out=h.plain", 2, "share"),
        ("in.plain out.plain --holdout=0.1 --holdout-out=./out.plain", 2, "output itself"),
        ("in.plain - --to=plain --holdout=0.1", 2, "--holdout-out"),
        ("in.plain - --to=plain --part-size=5", 2, "file name"),
        ("in.plain out.plain --temp-dir=no", 2, "not a folder"),
        ("in.plain out.plain --match=what", 2, "what"),
        ("in.plain out.plain --shuffle --memory=999999999999", 1, "out of memory"),
        ("in.plain out.plain --threads=99999", 2, "threads"),
    ],
)
def test_a_wrong_command_gets_a_clear_message(arguments, status, message, plain, tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found, _, error = command("convert", *arguments.split())
    assert (found, message in error.splitlines()[-1], names(tmp_path)) == (status, True, ["in.plain"]), error


def test_an_empty_input_passes_through_every_step(tmp_path, command):
    (empty := tmp_path / "in.binpack").touch()
    options = ["--interleave", "--dedup", "--shuffle", "--skip=default", "--match=default", "--holdout=0.5"]
    assert command("convert", empty, empty, tmp_path / "out.plain.zst", *options, "--part-size=5")[0] == 0
    assert names(tmp_path) == ["in.binpack", "out.00000.plain.zst", "out.holdout.plain.zst"]
    assert list(dp.read(tmp_path / "out.*")) == []


def test_a_filtered_file_keeps_the_order_and_meets_the_target(reference, tmp_path, command):
    out = command("convert", reference, tmp_path / "out.binpack", "--skip=default", "--match=default", "--json")[1]
    report, kept = json.loads(out), dp.Positions.concatenate(dp.read(tmp_path / "out.binpack"))
    counts = [int((kept.piece_count == count).sum()) for count in range(33)]
    wanted = report["filter"]["histograms"]["wanted"]
    assert sum(abs(count / len(kept) - share) for count, share in zip(counts, wanted, strict=True)) / 2 < 0.011
    assert 20_000 < len(kept) == report["written"] < 434_921 - sum(report["filter"]["skipped"].values())
    everything = iter(dp.Positions.concatenate(dp.read(reference)).fens())
    assert all(fen in everything for fen in kept.fens())
    assert "The filter kept" in command("convert", reference, tmp_path / "other.bin", "--skip=heavy")[1]
