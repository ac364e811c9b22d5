import itertools
import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import datapipe as dp
from datapipe.board.positions import rows_of
from datapipe.jobs.convert.dedup import distinct
from datapipe.jobs.convert.piles import Workspace
from datapipe.jobs.convert.shuffle import shuffled
from datapipe.sample import sample_path
from tests.games import entries_of, random_game, random_games, write_plain

GAMES = random_games(30, seed=5, plies=60)


def joined(path):
    return dp.Positions.concatenate(dp.read(path))


def numbered(count):
    return np.arange(count).repeat(6).reshape(count, 6)


def by_game(entries):
    starts = [index for index, entry in enumerate(entries) if entry.ply == 0]
    return [tuple(entries[start:end]) for start, end in itertools.pairwise([*starts, len(entries)])]


@pytest.mark.parametrize("memory", [1 << 20, 2 * 56])
def test_every_order_is_equally_likely(memory, tmp_path):
    def order(seed):
        blocks = shuffled([numbered(3)[:1], numbered(3)[1:]], seed, Workspace(memory, tmp_path))
        return tuple(np.concatenate(list(blocks))[:, 0].tolist())

    counts = Counter(map(order, range(300)))
    assert counts.keys() == set(itertools.permutations(range(3)))
    assert sum((count - 50) ** 2 / 50 for count in counts.values()) < 20.5  # Chi-squared at 0.1%.


def test_a_shuffle_through_piles_of_piles_loses_nothing_and_keeps_no_neighbours(tmp_path):
    count = 64 * 200
    order = np.concatenate(list(shuffled(np.split(numbered(count), 8), 1, Workspace(225 * 56, tmp_path))))[:, 0]
    assert sorted(order) == list(range(count))
    grid = np.histogram2d(np.arange(count), order, 8)[0]
    assert ((grid - 200) ** 2 / 200).sum() < 85.4  # Chi-squared at 0.1%, with 49 degrees of freedom.
    assert np.mean(np.diff(order) > 0) == pytest.approx(0.5, abs=0.01)


def test_a_shuffle_depends_on_the_seed_and_not_on_threads(tmp_path, command):
    def shuffle(*options):
        command("convert", sample_path(), tmp_path / "out.bin", "--shuffle", "--memory=2", "--force", *options)
        return np.fromfile(tmp_path / "out.bin", "S40")

    first = shuffle("--threads=1")
    assert (shuffle("--threads=3") == first).all()
    assert (shuffle("--seed=-1") == first).mean() < 0.001
    dp.write(tmp_path / "whole.bin", dp.read(sample_path()))
    assert (np.sort(first) == np.sort(np.fromfile(tmp_path / "whole.bin", "S40"))).all()


@pytest.mark.parametrize("memory", [1 << 20, 5000, 48 * 28])
def test_dedup_keeps_the_first_of_each_position_in_order(memory, tmp_path):
    entries = GAMES + [entry._replace(score=7) for entry in GAMES[::3]] + random_games(5, seed=6) + GAMES[:1] * 500
    first = {}
    for entry in entries:
        first.setdefault(entry.board().epd(), entry)
    blocks = np.array_split(rows_of(joined(write_plain(tmp_path / "in.plain", entries))), 7)
    assert entries_of(map(dp.Positions, distinct(blocks, Workspace(memory, tmp_path)))) == list(first.values())


def test_a_position_is_its_pieces_mover_castling_and_en_passant(tmp_path, command):
    board = "r3k3/8/8/3pP3/8/8/8/4K2R"
    different = [f"{board} {state} 0 9" for state in ("w Kq d6", "w Kq -", "w K -", "w q -", "b Kq -")]
    (tmp_path / "in.fen").write_text("\n".join([*different, f"{board} w Kq - 5 30 | 12 | 1.0"]))
    report = json.loads(command("convert", tmp_path / "in.fen", tmp_path / "out.fen", "--dedup", "--json")[1])
    assert (joined(tmp_path / "out.fen").fens(), report["duplicates"]) == (different, 1)


def test_dedup_on_disk_equals_dedup_in_memory_whatever_follows(tmp_path, command):
    for memory in (1, 256):
        output = tmp_path / f"{memory}.binpack"
        command("convert", sample_path(), sample_path(), output, "--dedup", "--skip=default", f"--memory={memory}")
    assert (tmp_path / "1.binpack").read_bytes() == (tmp_path / "256.binpack").read_bytes()
    fens = [fen.rsplit(" ", 2)[0] for fen in joined(tmp_path / "1.binpack").fens()]
    assert len(fens) == len({*fens}) > 10_000


@pytest.mark.parametrize("memory", [256, 1])
def test_interleaving_keeps_whole_games_in_proportion(memory, tmp_path, command):
    sources = {"a.plain": (1, 30), "b.binpack": (2, 10), "c.bin.zst": (3, 20)}
    games = {name: by_game(random_games(30, seed=seed, plies=40)) * copies for name, (seed, copies) in sources.items()}
    for name, own in games.items():
        dp.write(tmp_path / name, dp.read(write_plain(tmp_path / "t.plain", itertools.chain(*own))))
    inputs = [tmp_path / name for name in sources]
    command("convert", *inputs, tmp_path / "out.binpack", "--interleave", f"--memory={memory}")
    mixed = by_game(entries_of(dp.read(tmp_path / "out.binpack")))
    assert len(mixed) == sum(map(len, games.values()))
    for own in games.values():
        members = {*own}
        assert [game for game in mixed if game in members] == own
        if memory == 256:
            so_far = np.cumsum([game in members for game in mixed])
            assert np.abs(so_far - np.linspace(0, len(own), len(mixed))).max() < 4


def test_interleaving_keeps_a_game_that_two_chunks_share(tmp_path, command, monkeypatch):
    monkeypatch.setattr("datapipe.formats.binpack.chunks.SEGMENT_BYTES", 1024)
    monkeypatch.setattr("datapipe.formats.binpack.FORMAT.segment_bytes", 1024)
    game = random_game(1, plies=40)
    dp.write(tmp_path / "start.binpack", dp.read(write_plain(tmp_path / "t.plain", game[:10])))
    dp.write(tmp_path / "end.binpack", dp.read(write_plain(tmp_path / "t.plain", game[12:])))
    start, end = ((tmp_path / f"{name}.binpack").read_bytes() for name in ("start", "end"))
    padding = b"BINP\0\0\0\0" * 127  # Empty chunks, so that the game's end is in the next segment.
    (tmp_path / "a.binpack").write_bytes(padding + start + end + padding)
    other = write_plain(tmp_path / "b.plain", GAMES)
    command("convert", tmp_path / "a.binpack", other, tmp_path / "out.plain", "--interleave")
    assert tuple(game[:10] + game[12:]) in by_game(entries_of(dp.read(tmp_path / "out.plain")))


@pytest.mark.parametrize("size", [1, 300, 10**6])
def test_parts_end_between_games_and_join_to_the_whole(size, tmp_path, command):
    command("convert", write_plain(tmp_path / "in.plain", GAMES), tmp_path / "out.binpack.gz", f"--part-size={size}")
    parts = [entries_of(dp.read(path)) for path in sorted(tmp_path.glob("out.?????.binpack.gz"))]
    assert list(itertools.chain(*parts)) == GAMES
    assert all(part[0].ply == 0 for part in parts)
    assert all(len(part) - len(by_game(part)[-1]) < size <= len(part) for part in parts[:-1])
    assert len(parts[-1]) - len(by_game(parts[-1])[-1]) < size


def test_parts_replace_all_those_of_an_earlier_run_and_no_other_file(tmp_path):
    plain, out = write_plain(tmp_path / "in.plain", GAMES), tmp_path / "out.plain"
    assert len(dp.convert(plain, out, part_size=100)["outputs"]) > 4
    (tmp_path / "out.20240101.plain").touch()
    with pytest.warns(dp.DataWarning, match="out.20240101.plain is named like a part"):
        dp.convert(plain, out, part_size=900, force=True)
    assert entries_of(dp.read(tmp_path / "out.*.plain")) == GAMES
    assert (tmp_path / "out.20240101.plain").exists()


def test_the_holdout_is_the_streams_whatever_else_is_done(tmp_path, command):
    def keys(positions):
        return Counter(zip(positions.fens(), positions.score.tolist(), strict=True))

    dp.write(path := tmp_path / "in.binpack", next(dp.read(sample_path()))[:20_000])
    command("convert", path, tmp_path / "all.bin", "--holdout=0.2")
    others = ["--shuffle", "--dedup", "--interleave", "--skip=default", "--match=uniform", "--memory=1"]
    command("convert", path, tmp_path / "some.bin", "--holdout=0.2", *others)
    for split, tag in (("train", ""), ("holdout", ".holdout")):
        stream = dp.Stream(path, features=None, skip=None, match=None, holdout=0.2, split=split)
        with stream.open(epochs=1) as batches:
            streamed = keys(dp.Positions.concatenate([batch.positions for batch in batches]))
        assert keys(joined(tmp_path / f"all{tag}.bin")) == streamed
        assert Counter() < keys(joined(tmp_path / f"some{tag}.bin")) < streamed


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_does_not_grow_with_the_input(tmp_path):
    script = (
        "import sys; from datapipe.cli.main import main; main(sys.argv[1:]); print(open('/proc/self/status').read())"
    )

    def peak_mib(copies):
        (path := tmp_path / "in.binpack").write_bytes(sample_path().read_bytes() * copies)
        options = ["--to=bullet", "--interleave", "--shuffle", "--memory=16", "--threads=1", "--temp-dir", tmp_path]
        run = subprocess.run(
            [sys.executable, "-c", script, "convert", path, path, "/dev/null", *options],
            capture_output=True,
            check=True,
        )
        assert f"Wrote {2 * copies * len(joined(sample_path())):,} positions".encode() in run.stdout
        return int(run.stdout.split(b"VmHWM:")[1].split()[0]) / 1024

    few = peak_mib(3)
    assert peak_mib(15) < few + 100  # The further rows take 440 MiB.
