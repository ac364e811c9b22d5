"""`dp.relabel(scorer=function)`."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import datapipe as dp
from datapipe.errors import RunError
from tests.platforms import needs
from tests.relabel.common import Interrupted, stop_after, whole

ROOT = Path(__file__).parents[2]


class Model:
    def __init__(self, weight):
        self.weight, self.batches = weight, []

    def __call__(self, positions):
        self.batches.append(len(positions))
        return self.weight * positions.material


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    path = tmp_path_factory.mktemp("many") / "in.binpack"
    dp.write(path, next(dp.read(dp.sample_path()))[:50_000])
    return path


def test_an_interrupted_run_gives_the_file_of_an_unbroken_one(many, tmp_path):
    unbroken, resumed = Model(0.5), Model(0.5)
    dp.relabel(many, tmp_path / "a.binpack", scorer=unbroken)
    assert whole(tmp_path / "a.binpack").score.tolist() == np.rint(0.5 * whole(many).material).tolist()
    assert unbroken.batches == [16_384, 16_384, 16_384, 848]

    with pytest.raises(Interrupted):
        dp.relabel(many, tmp_path / "b.binpack", scorer=Model(0.5), progress=stop_after(20_000))
    assert not (tmp_path / "b.binpack").exists()
    report = dp.relabel(many, tmp_path / "b.binpack", scorer=resumed)
    assert (report["resumed"], resumed.batches) == (32_768, [256, 16_384, 848])
    assert (tmp_path / "a.binpack").read_bytes() == (tmp_path / "b.binpack").read_bytes()


def test_a_model_with_other_weights_does_not_go_on(many, tmp_path):
    with pytest.raises(Interrupted):
        dp.relabel(many, tmp_path / "out.binpack", scorer=Model(0.5), progress=stop_after(1))
    with pytest.raises(RunError, match="differ from those that the scorer gives now"):
        dp.relabel(many, tmp_path / "out.binpack", scorer=Model(0.501))
    assert dp.relabel(many, tmp_path / "out.binpack", scorer=Model(0.501), force=True)["resumed"] == 0


def test_a_model_that_never_repeats_itself_goes_on(many, tmp_path):
    noise = np.random.default_rng(0)

    def noisy(positions):
        return positions.material + noise.normal(size=len(positions))

    with pytest.raises(Interrupted):
        dp.relabel(many, tmp_path / "out.binpack", scorer=noisy, progress=stop_after(1))
    assert dp.relabel(many, tmp_path / "out.binpack", scorer=noisy)["resumed"] == 16_384


def halved(positions):
    return positions.score // 2


def test_a_function_scores_again_where_the_labels_that_it_saw_have_changed(many, tmp_path):
    with pytest.raises(Interrupted):
        dp.relabel(many, tmp_path / "out.binpack", scorer=halved, progress=stop_after(20_000))
    scores = whole(many).score
    scores[20_000] += 10
    dp.write(tmp_path / "in.binpack", whole(many).replace(score=scores))
    assert dp.relabel(tmp_path / "in.binpack", tmp_path / "out.binpack", scorer=halved)["resumed"] == 16_384
    assert whole(tmp_path / "out.binpack").score.tolist() == (scores // 2).tolist()


def test_saved_scores_of_version_2_go_on_and_their_masked_positions_can_still_be_scored(some, tmp_path):
    dp.write(tmp_path / "in.binpack", some.replace(score=np.where(np.arange(200) % 4, 1, np.nan)))
    (tmp_path / "out.binpack.relabel").mkdir()
    shutil.copy(ROOT / "tests/fixtures/relabel-v2.sqlite", tmp_path / "out.binpack.relabel/scores.sqlite")
    report = dp.relabel(tmp_path / "in.binpack", tmp_path / "out.binpack", scorer=Model(1), unmask=True)
    assert (report["resumed"], report["scored"]) == (150, 50)
    assert whole(tmp_path / "out.binpack").score.tolist() == some.material.tolist()


def test_its_scores_are_written_as_they_are(source, tmp_path):
    scores = np.resize([0, -7, 18_999, 25_000, -31_990, 32_000], 200)
    dp.relabel(source, tmp_path / "out.binpack", scorer=lambda positions: scores.tolist())
    assert whole(tmp_path / "out.binpack").score.tolist() == scores.tolist()


@needs("torch")
def test_it_may_return_a_column_of_pytorchs_and_runs_in_the_callers_context(source, some, tmp_path):
    import torch

    def model(positions):
        assert torch.is_autocast_enabled("cpu")
        return torch.tensor(positions.piece_count[:, None], dtype=torch.bfloat16, requires_grad=True)

    with torch.autocast("cpu"):
        dp.relabel(source, tmp_path / "out.binpack", scorer=model)
    assert whole(tmp_path / "out.binpack").score.tolist() == some.piece_count.tolist()


@pytest.mark.parametrize(
    ("scores", "message"),
    [(np.zeros(3), "a value for each of 200"), (np.full(200, np.nan), "gave nan for "), ([40_000] * 200, "gave 40000")],
)
def test_what_is_no_score_is_refused_and_leaves_no_file(source, scores, message):
    with pytest.raises(ValueError, match=message):
        dp.relabel(source, source.with_name("out.binpack"), scorer=lambda positions: scores)
    assert list(source.parent.iterdir()) == [source]


def test_relabelling_imports_neither_training_nor_pytorch():
    code = "import sys, datapipe as dp; dp.relabel; assert not {'torch', 'datapipe.training'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
