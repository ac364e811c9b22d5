import dataclasses
import os
import random
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import datapipe as dp

ROOT = Path(__file__).parents[2]
SAMPLE = dp.sample_path()
THREE, FRAMES = ROOT / "tests/fixtures/three-positions.plain", ROOT / "tests/fixtures/frames-v1.pipe"
LAYOUT = [square // 5 for square in range(32)]
END, SHORT, FOREIGN, LATER_VERSION, DAMAGED = 1, -1, -2, -3, -4
COMPILERS = {"C99": ["cc", "-std=c99"], "C++": ["c++", "-std=c++11", "-x", "c++"]}
STRICT = "-O2 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror -fsanitize=address,undefined -fno-sanitize-recover"


def compiled(language, source, folder):
    if not shutil.which(COMPILERS[language][0]):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs a compiler for {language}")
    program = folder / "program"
    subprocess.run([*COMPILERS[language], *STRICT.split(), "-I", ROOT / "native", source, "-o", program], check=True)
    return program


@pytest.fixture(scope="module", params=COMPILERS)
def read_in_c(request, tmp_path_factory):
    program = compiled(request.param, Path(__file__).with_name("dump_frames.c"), tmp_path_factory.mktemp("c"))

    def read(data):
        done = subprocess.run(program, input=data, capture_output=True)
        assert not done.stderr
        opening, _, arrays = done.stdout.partition(b"\n")
        return 10 - done.returncode, opening.decode(errors="replace"), arrays

    return read


def arrays_of(stream, **options):
    with stream.open(epochs=1, **options) as batches:
        return b"".join(
            array.tobytes()
            for b in batches
            for array in (b.white, b.black, b.score, b.result, b.weight, b.piece_count.astype("u1"), b.white_to_move)
        )


@pytest.mark.parametrize(
    ("arguments", "recipe", "opening", "described"),
    [
        ("", {}, {}, "HalfKAv2_hm 24576 32 16384"),
        ("--batch-size 130001", {"batch_size": 130001}, {}, "HalfKAv2_hm 24576 32 130001"),  # Filled by three calls.
        (
            "--features Full_Threats+Chess768 --batch-size 1001 --seed 3 --holdout 0.1 --split holdout --match none",
            {"features": "Full_Threats+Chess768", "batch_size": 1001, "seed": 3}
            | {"holdout": 0.1, "split": "holdout", "match": None},
            {},
            "Full_Threats+Chess768 60576 160 1001",
        ),
        (
            "--features Chess768 --weigh --match parabola --rank 1 --world-size 3 --threads 3",
            {"features": "Chess768", "match": dp.Match(target="parabola", mode="weigh")},
            {"rank": 1, "world_size": 3},
            "Chess768 768 32 16384",
        ),
        (
            f"--king-buckets {','.join(map(str, LAYOUT))} --where abs(score)<100 --skip capture,random=9 --match none",
            {"features": dp.KingBuckets(LAYOUT), "where": "abs(score) < 100"}
            | {"skip": "capture,random=9", "match": None},
            {},
            "KingBuckets 5376 32 16384",
        ),
        (
            f"--features KingBuckets+Chess768 --king-buckets {','.join(map(str, range(64)))} --where ply<99",
            {"features": [dp.KingBuckets(range(64)), "Chess768"], "where": "ply < 99"},
            {},
            "KingBuckets+Chess768 49920 64 16384",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:the data has fewer chunks")
def test_c_reads_what_python_iterates(pipe, read_in_c, arguments, recipe, opening, described):
    status, header, arrays = read_in_c(pipe(SAMPLE, "--epochs", 1, *arguments.split()))
    assert (status, header) == (END, described)
    assert arrays
    assert arrays == arrays_of(dp.Stream(SAMPLE, **recipe), **opening)


@pytest.mark.filterwarnings("ignore:the sources. scores differ")
def test_a_recipe_gives_the_batches_that_it_gives_in_python_and_flags_override_it(pipe, read_in_c, tmp_path):
    recipe, layout = tmp_path / "recipe.toml", tmp_path / "layout.rs"
    shutil.copy(SAMPLE, tmp_path / "games.binpack")
    recipe.write_text(
        f"""
        version = 1
        batch_size = 999
        seed = 4
        where = "piece_count < 9"
        skip = "none"
        match = "none"
        features = {{ king_buckets = {LAYOUT} }}
        sources = [
            {{ path = "games.binpack", weight = 3, score_scale = 2.0 }},
            {{ path = "games.binpack", weight = 1, where = "ply > 100" }},
        ]
        stages = [{{ rows = 5000 }}, {{ rows = 3000, where = "queen_count == 2" }}]
        """
    )
    stream = dp.Stream.load(recipe)
    with stream.open(epochs=1) as batches:
        piece_counts = np.concatenate([batch.piece_count for batch in batches])
    assert len(piece_counts) == 8000
    assert piece_counts[:5000].max() < 9 < piece_counts[5000:].max()
    assert read_in_c(pipe("--recipe", recipe, "--epochs", 1)) == (END, "KingBuckets 5376 32 999", arrays_of(stream))
    layout.write_text("const LAYOUT: [usize; 64] = [1; 64];")
    changed = dataclasses.replace(stream, features=dp.KingBuckets([1] * 64, mirrored=False), batch_size=16384, seed=0)
    flags = "--epochs", 1, "--king-buckets", layout, "--no-mirrored", "--batch-size", 16384, "--seed", 0
    assert read_in_c(pipe("--recipe", recipe, *flags)) == (END, "KingBuckets 1536 32 16384", arrays_of(changed))


@pytest.mark.parametrize(
    ("line", "arguments", "cause"),
    [('features = "none"', [], "has no features"), ('match = { mode = "weigh" }', ["--to", "bin"], "no place for")],
)
def test_a_recipe_that_the_output_cannot_serve_is_refused(pipe, tmp_path, line, arguments, cause):
    (tmp_path / "recipe.toml").write_text(f"version = 1\n{line}\n")
    assert cause in pipe(SAMPLE, "--recipe", tmp_path / "recipe.toml", *arguments, status=2)[1]


def test_frames_of_version_1_are_still_read_and_written(pipe, read_in_c):
    status, header, arrays = read_in_c(FRAMES.read_bytes())
    assert (status, header) == (END, "Chess768 768 32 4")
    white, black = np.frombuffer(arrays, np.int32, 192).reshape(2, 3, 32)
    labels = np.frombuffer(arrays, np.float32, 9, 768).reshape(3, 3)
    rows = [
        (set(white[row]) - {-1}, set(black[row]) - {-1}, *labels[:, row], arrays[804 + row], arrays[807 + row])
        for row in np.argsort(labels[0])
    ]
    assert rows == [
        ({324, 764, 256 + 3}, {764, 324, 640 + 59}, -900, -1, 1, 3, 0),
        ({324, 764}, {764, 324}, 0, 0, 1, 2, 1),
        ({324, 764, 12}, {764, 324, 384 + 52}, 250, 1, 1, 3, 1),
    ]
    now = pipe(
        THREE, *["--features", "Chess768", "--batch-size", 4, "--epochs", 1, "--skip", "none", "--match", "none"]
    )
    assert (now[:136], now[-8:], len(now)) == (FRAMES.read_bytes()[:136], b"DONE\0\0\0\0", FRAMES.stat().st_size)


def test_a_short_stream_is_an_error_wherever_it_is_cut(read_in_c):
    whole = FRAMES.read_bytes()
    for size in (0, 3, 8, 12, 20, 127, 128, 130, 136, 150, 184, 200, len(whole) - 9, len(whole) - 8, len(whole) - 1):
        assert read_in_c(whole[:size])[0] == SHORT, size


@pytest.mark.parametrize(
    ("at", "put", "status"),
    [
        (0, b"BINP", FOREIGN),
        (8, struct.pack("<I", 2), LATER_VERSION),
        (16, struct.pack("<I", 0xFFFFFFFF), DAMAGED),  # The width.
        (20, struct.pack("<I", 4), DAMAGED),  # An index's bytes.
        (127, b"x", DAMAGED),  # The name's end.
        (128, b"ROWZ", DAMAGED),
        (132, struct.pack("<I", 5), DAMAGED),  # More rows than the batch size.
        (172, struct.pack("<H", 33), DAMAGED),  # More indices than the width.
        (178, b"\x21", DAMAGED),  # A piece count.
        (184, struct.pack("<h", 768), DAMAGED),
        (214, struct.pack("<h", -1), DAMAGED),
    ],
)
def test_a_foreign_or_damaged_stream_has_its_code(read_in_c, at, put, status):
    data = bytearray(FRAMES.read_bytes())
    data[at : at + len(put)] = put
    assert read_in_c(data)[::2] == (status, b"")


def test_a_wide_index_is_checked_too(pipe, read_in_c):
    data = bytearray(
        pipe(THREE, "--features", "Full_Threats+Chess768", "--epochs", 1, "--skip", "none", "--match", "none")
    )
    assert read_in_c(data)[0] == END
    data[184:188] = struct.pack("<i", 60_576)
    assert read_in_c(data)[0] == DAMAGED


def test_no_damage_upsets_the_sanitizers(read_in_c):
    luck = random.Random(0)
    for _ in range(30):
        data = bytearray(FRAMES.read_bytes())
        for at in luck.sample([*range(8, 28), *range(128, 136), *range(172, 178)], 2):
            data[at] = luck.choice([0, 1, 3, 31, 255])
        assert read_in_c(data)[0] in (END, SHORT, LATER_VERSION, DAMAGED)


@pytest.mark.parametrize("language", COMPILERS)
def test_the_example_counts_rows_and_reports_errors(language, tmp_path):
    program = compiled(language, ROOT / "native/example.c", tmp_path)
    good, bad = (subprocess.run(program, input=data, capture_output=True) for data in (FRAMES.read_bytes(), b"fen"))
    assert (good.returncode, good.stdout) == (0, b"Chess768: 1 batches, 3 rows, 8 pieces\n")
    assert (bad.returncode, bad.stderr) == (1, b"example: this is not the output of datapipe pipe\n")


@pytest.mark.parametrize("format", ["bullet", "binpack", "plain.zst"])
def test_records_are_the_streams_rows_in_its_order(pipe, tmp_path, format):
    path = tmp_path / f"piped.{format}"
    path.write_bytes(pipe(SAMPLE, "--to", format, "--epochs", 1))
    with dp.Stream(SAMPLE, features=None).open(epochs=1) as batches:
        wanted = dp.Positions.concatenate(batch.positions for batch in batches)
    got = dp.Positions.concatenate(dp.read(path))
    for name in ("score", "result", "material", "piece_count"):
        assert np.array_equal(getattr(got, name), getattr(wanted, name))


def test_positions_that_records_cannot_hold_are_an_error_unless_they_are_dropped(pipe, tmp_path):
    (tmp_path / "two.fen").write_text("4k3/8/8/8/8/8/8/4K3 w - - 0 1 | 5 | 0.5\n4k3/8/8/8/8/8/8/3K4 w - - 0 1\n")
    arguments = tmp_path / "two.fen", "--to", "bullet", "--epochs", 1, "--skip", "none", "--match", "none"
    assert "--drop-unfit" in pipe(*arguments, status=1)[1]
    assert len(pipe(*arguments, "--drop-unfit")) == 32


@pytest.mark.filterwarnings("ignore:the sources. scores differ")
def test_weights_mix_the_inputs(pipe, reference):
    records = pipe(SAMPLE, reference, "--weights", "3,1", "--to", "bullet", "--epochs", 1)
    with dp.Stream({SAMPLE: 3, reference: 1}, features=None).open(epochs=1) as batches:
        scores = np.concatenate([batch.score for batch in batches])
    assert np.array_equal(np.frombuffer(records, "<i2")[12::16], scores)


@pytest.mark.parametrize("arguments", [[], ["--to", "bullet"]])
def test_it_stops_quietly_when_the_reader_goes_away(arguments):
    line = [sys.executable, "-m", "datapipe", "pipe", SAMPLE, *arguments]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=ROOT) as process:
        assert len(process.stdout.read(20_000_000)) == 20_000_000  # More than an epoch.
        process.stdout.close()
        errors = [line for line in process.stderr if b"compiling" not in line]
    assert (process.returncode, errors) == (0, [])


def test_bad_data_fails_both_ends(pipe, read_in_c, data):
    output, errors = pipe(data / "cases/truncated.binpack", status=1)
    assert "truncated.binpack" in errors
    assert read_in_c(output)[0] == SHORT


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--features HalfKP", "a feature set"),
        ("--features " + "+".join(["Chess768"] * 12), "99 letters"),
        ("--features KingBuckets", "needs a layout"),
        ("--king-buckets 0,1,2", "32 numbers"),
        ("--king-buckets missing.h", "neither a file nor"),
        ("--features Chess768 --king-buckets 0,1", "to join them"),
        ("--where scor>1", "score"),
        ("--drop-unfit", "needs --to"),
        ("--to nonsense", "format must be"),
        ("--to pgn", "read but not written"),
        ("--to bullet --weigh", "no place for a weight"),
        ("--to bullet --features Chess768", "not allowed with"),
        ("--rank 2 --world-size 2", "rank"),
        ("--weights 1,2", "a number for each"),
        ("--weights -1", "weight"),
        ("--split holdout", "holdout share"),
    ],
)
def test_wrong_usage_is_named_and_writes_nothing(pipe, arguments, cause):
    output, errors = pipe(SAMPLE, *arguments.split(), status=2)
    assert cause in errors.splitlines()[-1]
    assert not output


def test_a_terminal_gets_only_text(pipe, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "not text" in pipe(THREE, status=2)[1]
    assert pipe(THREE, "--to", "plain", "--epochs", 1, "--skip", "none", "--match", "none").count(b"fen ") == 3
