"""The kernel that reads pieces gives what `ChunkCutter` does, or declines."""

import numpy as np
import pytest

import datapipe as dp
from datapipe.formats.base import PADDING
from datapipe.formats.binpack.chunks import PIECE_BYTES
from datapipe.formats.binpack.fetch import DATA_BYTES, DECLINED, MOST_RUNS, FileLabel, fetch_piece
from datapipe.formats.binpack.lanes import RUN_FIELDS
from datapipe.formats.file import open_files
from datapipe.jit.arena import Arena
from datapipe.jit.compile import kernel
from tests.binary.models import chunk


@kernel
def fetch(label, index, data, runs):
    return fetch_piece(label, index, data, runs)


def declined(path, content, seed=0):
    """The pieces that are. Each of the others must be the cutter's, in whatever order they are read."""
    path.write_bytes(content)
    (file,) = open_files([dp.Source(path)], Arena())
    label, found = FileLabel(file.path, file.size), []
    data, runs = np.ones(DATA_BYTES, np.uint8), np.ones((MOST_RUNS, RUN_FIELDS), np.int64)
    for index in np.random.default_rng(seed).permutation(file.piece_count).tolist():
        count, piece = fetch(label.address, index, data, runs), file.load(index)
        if count == DECLINED:
            found.append(index)
        else:
            assert not piece.faults and runs[:count].tolist() == piece.runs.tolist()
            assert np.array_equal(data[: piece.size + PADDING], piece.data)
    return sorted(found)


def chunks(seed, smallest, largest, pieces=8):
    chance, content = np.random.default_rng(seed), bytearray()
    while len(content) < pieces * PIECE_BYTES:
        content += chunk(chance.bytes(chance.integers(smallest, largest)))
    return content


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ein Stück.binpack"


@pytest.mark.parametrize("sizes", [(0, 9000), (0, 2 * PIECE_BYTES - 8), (PIECE_BYTES, PIECE_BYTES + 500)])
@pytest.mark.parametrize("seed", range(3))
def test_sound_chunks_are_never_declined(path, sizes, seed):
    assert declined(path, chunks(seed, *sizes, pieces=24), seed) == []


@pytest.mark.parametrize("shift", range(-9, 3))
def test_a_header_may_lie_across_a_pieces_border(path, shift):
    assert declined(path, chunk(bytes(PIECE_BYTES + shift - 8)) + chunk(bytes(PIECE_BYTES - 8)) * 3, shift + 9) == []


def test_the_magic_bytes_inside_a_payload_start_no_chunk(path):
    assert declined(path, chunk(b"BINP\x22\0\0\0 and more" * 40_000) * 9) == []


def test_a_large_chunk_or_very_many_are_declined(path):
    ordinary = chunk(bytes(PIECE_BYTES - 8)) * 2
    assert {2, 3, 4} <= set(declined(path, ordinary + chunk(bytes(3 * PIECE_BYTES - 8)) + ordinary))
    assert declined(path, ordinary + chunk(b"") * (MOST_RUNS + 1)) == [2]


@pytest.mark.parametrize("seed", range(40))
def test_a_damaged_header_or_a_cut_is_declined(path, seed):
    chance, content = np.random.default_rng(seed), chunks(seed, 0, PIECE_BYTES >> seed % 2 * 3)
    header = content.rindex(b"BINP", 0, chance.integers(4, len(content)))
    if seed % 5 == 0:
        del content[header + chance.integers(1, 9) :]
    elif seed % 5 == 1:
        del content[header + 8 : header + 8 + chance.integers(1, 2000)]
    else:
        content[header + chance.integers(8)] ^= 1 << chance.integers(8)
    assert header // PIECE_BYTES in declined(path, content, seed)


def test_a_file_that_is_gone_is_declined(path):
    data, runs = np.empty(DATA_BYTES, np.uint8), np.empty((MOST_RUNS, RUN_FIELDS), np.int64)
    label = FileLabel(str(path), 100)
    assert fetch(label.address, 0, data, runs) == DECLINED
