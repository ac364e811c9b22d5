import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import datapipe as dp
from datapipe.analysis import AuditModel, ClusterModel, SurvivalModel, audit, clusters, survival
from tests.analysis.datasets import rows_in

FIXTURES = Path(__file__).parents[1] / "fixtures"
KINDS = {"clusters": ClusterModel, "audit": AuditModel, "survival": SurvivalModel}
START, ROOK_UP = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1", "4k3/8/8/8/8/8/8/R3K3 w - - 0 61"


@pytest.fixture(scope="module")
def models(small):
    return {"clusters": clusters(small, 6).model, "audit": audit(small).model, "survival": survival(small).model}


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_is_the_same_saved_pickled_and_on_any_block(models, small, tmp_path, kind):
    model, positions = models[kind], dp.Positions(rows_in(small))
    model.save(tmp_path / "model.json")
    whole = model(positions)
    for other in (KINDS[kind].load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert other.identity == model.identity
        assert np.array_equal(other(positions[5::7]), whole[5::7])
    assert (model(positions[:0]).shape, model(positions[:0]).dtype) == ((0,), whole.dtype)


def test_models_take_positions_without_score_or_ply(models, tmp_path):
    (tmp_path / "bare.epd").write_text("".join(fen.rsplit(" ", 2)[0] + "\n" for fen in (START, ROOK_UP)))
    positions = dp.Positions(rows_in(tmp_path / "bare.epd"))
    assert positions.ply.tolist() == [-1, -1]
    assert models["audit"](positions).tolist() == [False, False]
    assert len(set(models["clusters"](positions))) == 2
    start, rook_up = models["survival"].expected_plies(positions)
    assert 1 < rook_up < start < 200


@pytest.mark.parametrize("kind", ["clusters", "survival"])
def test_as_a_key_a_model_balances_the_stream(models, small, kind):
    model, match = models[kind], dp.Match(key=models[kind], target="uniform")
    with dp.Stream(small, features=None, skip=None, match=match).open(epochs=1) as batches:
        counts = sum(np.bincount(model(batch.positions), minlength=model.bins) for batch in batches)
    assert np.abs(counts / counts.sum() - 1 / model.bins).sum() / 2 <= 0.0101


def test_as_a_rule_the_audit_drops_what_it_disbelieves_and_marks_the_state(models, small):
    def stream(model):
        return dp.Stream(small, features=None, skip=dp.Skip(rules={"audit": model}), match=None)

    with stream(models["audit"]).open(epochs=1) as batches:
        state = batches.state()
        assert not any(models["audit"](batch.positions).any() for batch in batches)
        assert batches.report()["skipped"]["audit"] > 0
    with pytest.raises(ValueError, match="skip"):
        stream(AuditModel.load(FIXTURES / "audit-v1.json")).open(state=state)


def test_models_of_version_1_still_mean_what_they_did():
    positions = dp.Positions.from_fens([START, ROOK_UP])
    old = {kind: model.load(FIXTURES / f"{kind}-v1.json") for kind, model in KINDS.items()}
    assert old["clusters"](positions).tolist() == [1, 0]
    assert old["audit"].expected_score(positions) == pytest.approx(300 * np.sinh([0.25, 2]))
    assert old["survival"].expected_plies(positions) == pytest.approx([100, 40])
    assert old["survival"](positions).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("audit", {"version": 2}, "has version 2"),
        ("audit", {"format": "datapipe clusters"}, "holds a 'datapipe clusters' model"),
        ("audit", {"splits": [[[500, 0, 0]] * 3]}, "splits are out of range"),
        ("audit", {"leaves": [[1, 2]]}, "damaged: splits"),
        ("clusters", {"scales": [1, "x"]}, "damaged"),
        ("clusters", {"centres": [[float("nan")] * 34]}, "centres must be finite"),
        ("survival", {"table": [[[1]]]}, "no extent"),
        ("survival", {"other": 1}, "damaged"),
    ],
)
def test_a_later_or_damaged_model_is_refused(tmp_path, kind, change, message):
    (tmp_path / "model.json").write_text(json.dumps(json.loads((FIXTURES / f"{kind}-v1.json").read_text()) | change))
    with pytest.raises(dp.DataError, match=rf"model\.json: .*{message}"):
        KINDS[kind].load(tmp_path / "model.json")


@pytest.mark.parametrize("content", [b"", b"[1]", b"{}", pickle.dumps({"format": "datapipe audit"})])
def test_another_kind_of_file_is_refused(tmp_path, content):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(dp.DataError, match="not a model"):
        AuditModel.load(tmp_path / "model.json")
