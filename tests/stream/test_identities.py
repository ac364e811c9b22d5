"""Saved work is reused for the files and functions that it was made from, and for no others."""

import shutil

import numba
import numpy as np
import pytest

import datapipe as dp
from datapipe.cli.main import main
from datapipe.files.identity import data_identity, file_identity, function_identity


def state_of(stream):
    with stream.open() as batches:
        next(batches)
        return batches.state()


def change_a_score(path):
    """In a bulletformat file, away from its start, its middle and its end."""
    data = bytearray(path.read_bytes())
    data[len(data) // 128 * 32 + 24] ^= 1
    path.write_bytes(data)


@pytest.fixture
def records(tmp_path, sample):
    dp.write(tmp_path / "a.bullet", sample[:5000])
    return tmp_path / "a.bullet"


@pytest.mark.parametrize("identity", [data_identity, file_identity])
def test_a_file_is_known_by_all_its_bytes_wherever_it_lies(records, identity):
    before, moved = identity(records), records.rename(records.with_name("b.bullet"))
    assert identity(moved) == before
    change_a_score(moved)
    assert identity(moved) != before


def test_data_that_is_read_in_another_way_is_other_data(records):
    sources = [records, dp.Source(records, score_scale=2), dp.Source(records, where="score > 0")]
    assert len(set(map(data_identity, sources))) == 3


def test_data_that_fails_its_seal_has_no_identity(records):
    before = data_identity(records)
    assert main(["check", "--seal", str(records)]) == 0 and data_identity(records) == before
    change_a_score(records)
    with pytest.raises(dp.DataError, match="does not match its seal"):
        data_identity(records)


def test_a_state_is_refused_once_the_seal_has_changed_but_not_once_the_file_has_moved(records):
    def stream(path):
        return dp.Stream(path, features=None, match=None, batch_size=64)

    unsealed = state_of(stream(records))
    assert main(["check", "--seal", str(records)]) == 0
    sealed = state_of(stream(records))
    stream(records).open(state=unsealed).close()
    stream(shutil.copy(records, records.with_name("moved.bullet"))).open(state=sealed).close()
    change_a_score(records)
    assert main(["check", "--seal", "--force", str(records)]) == 0
    with pytest.raises(ValueError, match=r"a\.bullet, has other content: its seal has changed"):
        stream(records).open(state=sealed)


OWN = {
    "rule": lambda n: {"skip": dp.Skip(rules={"large": lambda positions: positions.score > 3000 + n})},
    "compiled rule": lambda n: {"skip": dp.Skip(rules={"late": numba.njit(lambda position: position.ply > 300 + n)})},
    "key": lambda n: {"match": dp.Match(key=dp.Key(lambda positions: positions.ply > 50 + n, bins=2), target=[1, 1])},
    "target": lambda n: {
        "match": dp.Match(key=lambda positions: positions.phase // 13, target=lambda bin: 2 + n * bin)
    },
}


@pytest.mark.parametrize("kind", OWN)
def test_a_state_is_refused_with_another_function_of_the_same_name(kind):
    first, again, other = (dp.Stream(dp.sample_path(), features=None, **OWN[kind](n)) for n in (0, 0, 1))
    state = state_of(first)
    again.open(state=state).close()
    with pytest.raises(ValueError, match=r"another stream: the (rule|match's)"):
        other.open(state=state)
    released = {
        name: value for name, value in state["recipe"].items() if not name.startswith(("the rule", "the match"))
    }
    again.open(state=state | {"recipe": released}).close()


def test_a_state_is_refused_with_a_feature_set_that_differs_only_in_rare_positions():
    def stream(piece_count):
        @numba.njit
        def marked(position, white, out):
            out[0] = position.piece_count == piece_count
            return 1

        return dp.Stream(dp.sample_path(), features=dp.FeatureSet(marked, inputs=2, width=1))

    state = state_of(stream(17))
    stream(17).open(state=state).close()
    with pytest.raises(ValueError, match="another stream: the indices of feature set 1"):
        stream(18).open(state=state)


def test_a_function_without_steady_answers_is_known_by_its_name():
    def noisy(positions):
        return np.random.default_rng().random(len(positions)) < 0.5

    assert function_identity(noisy) == "noisy"


def test_the_identity_of_a_function_is_the_one_in_stored_work():
    assert (
        function_identity(lambda positions: positions.score + positions.ply + positions.material)
        == "<lambda> 71d77f1183779359"
    )
