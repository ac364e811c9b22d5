"""Pieces that go by the express give the stream that jobs in Python give."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import datapipe as dp
from datapipe.formats.binpack.chunks import PIECE_BYTES
from datapipe.stream import pieces
from tests.binary.models import chunk, payloads
from tests.stream.common import digest


@pytest.fixture
def jobs_in_python(monkeypatch):
    """Compare the two ways; give the count of pieces that Python read while the express was allowed."""
    tasks, read = [], pieces.PieceReader.__call__

    def outcome(stream, threads):
        with warnings.catch_warnings(record=True) as said, stream.open(threads=threads, epochs=2) as batches:
            warnings.simplefilter("always")
            return [digest(batch) for batch in batches], batches.state(), [str(one.message) for one in said]

    def compare(paths, **recipe):
        stream = dp.Stream(paths, features=None, match=None, **recipe)
        monkeypatch.setattr(pieces.PieceReader, "__call__", lambda *given: tasks.append(given[1]) or read(*given))
        express, count = outcome(stream, 3), len(tasks)
        monkeypatch.setattr(pieces, "CAN_READ", False)
        assert express[0] and express == outcome(stream, 1) and len(tasks) > count
        return count

    return compare


def test_sound_pieces_need_no_python(parts, small_windows, jobs_in_python):
    assert jobs_in_python(parts) == 0


def test_a_piece_with_far_more_survivors_than_those_before_it_is_read_again(parts, small_windows, jobs_in_python):
    assert 0 < jobs_in_python([parts, dp.sample_path()], seed=1) < 5


@pytest.mark.parametrize("harm", ["header", "moves", "large chunk"])
def test_python_takes_over_at_a_piece_that_is_declined(parts, tmp_path, small_windows, jobs_in_python, harm):
    sound = Path(parts.replace("*", "00")).read_bytes()
    content = {
        "header": b"?" + sound[1:],
        "moves": sound[:3000] + bytes(500) + sound[3500:],
        "large chunk": chunk(b"".join(payloads(sound)) * (3 * PIECE_BYTES // len(sound))),
    }
    (tmp_path / "odd.binpack").write_bytes(content[harm])
    assert jobs_in_python([parts, tmp_path / "odd.binpack"], on_error="skip", seed=1) > 41


def test_rows_that_wait_in_a_window_are_not_overwritten_by_later_pieces(sample, parts, small_windows):
    with dp.Stream(parts, features=None, skip=None, match=None).open(threads=4, epochs=3) as batches:
        scores = np.concatenate([batch.score for batch in batches])
    assert np.array_equal(np.sort(scores), np.sort(np.tile(sample.score, 3)), equal_nan=True)
