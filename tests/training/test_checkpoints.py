"""What a checkpoint's file must hold, and which ones a run keeps."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from datapipe.errors import DataError
from datapipe.training import Plan, train
from datapipe.training.model.checkpoint import load_checkpoint
from tests.training.common import assert_same_checkpoints, small_network, small_stream

FIXTURES = Path(__file__).parents[1] / "fixtures"
FIRST, SECOND = (FIXTURES / f"checkpoint-v{version}.safetensors" for version in (1, 2))
KEY = "datapipe checkpoint"


@pytest.mark.parametrize(("path", "scale"), [(FIRST, 400), (SECOND, 300)])
def test_checkpoints_of_every_version_open(path, scale):
    checkpoint = load_checkpoint(path)
    assert (checkpoint.features, checkpoint.snapshot.updates, checkpoint.snapshot.positions) == ("Chess768", 2, 32)
    assert (checkpoint.snapshot.squares["transformer.weight"].shape, checkpoint.scale) == ((768, 1), scale)


def test_later_foreign_cut_and_spoilt_checkpoints_are_refused(tmp_path, command):
    first, second = FIRST.read_bytes(), SECOND.read_bytes()
    files = {
        "version 3 needs a later datapipe": first.replace(rb"{\"version\": 1", rb"{\"version\": 3", 1),
        f"it lacks '{KEY}'": safetensors.numpy.save({"a": np.zeros(1)}),
        "not a whole datapipe checkpoint": first[:-5],
        "holds NaN": first[:-4] + np.float32("nan").tobytes(),
        "its checksum does not match": second[:-5000] + bytes(4096) + second[-904:],
    }
    for message, data in files.items():
        (tmp_path / "bad").write_bytes(data)
        status, _, err = command("merge", SECOND, tmp_path / "bad", "--out", tmp_path / "merged")
        assert (status, "bad: " in err, message in err, (tmp_path / "merged").exists()) == (1, True, True, False)


def test_no_changed_bit_gives_another_checkpoint(tmp_path):
    whole, chance = SECOND.read_bytes(), np.random.default_rng(0)
    header = 8 + int.from_bytes(whole[:8], "little")
    for place in [*chance.integers(0, header, 300), *chance.integers(header, len(whole), 30)]:
        data = bytearray(whole)
        data[place] ^= 1 << chance.integers(8)
        (tmp_path / "bad").write_bytes(data)
        try:
            found = load_checkpoint(tmp_path / "bad")
        except DataError:
            continue
        assert found.run == load_checkpoint(SECOND).run  # Only the spelling of a number can have changed.
        assert_same_checkpoints(tmp_path / "bad", SECOND)


@pytest.mark.parametrize(
    "path",
    ["", "version", "features", "updates", "run", "run.steps", "run.settings", "run.metrics", "run.state.streams"],
)
def test_a_malformed_header_without_a_checksum_is_refused(tmp_path, path):
    source = FIXTURES / "run-a42d667/checkpoint.safetensors"
    for wrong in (None, -1.5, [[]] if path != "run.state.streams" else {}):
        with safetensors.safe_open(source, "numpy") as file:
            parent = top = {"": json.loads(file.metadata()[KEY])}
        *outer, last = ["", *filter(None, path.split("."))]
        for name in outer:
            parent = parent[name]
        parent[last] = wrong
        safetensors.numpy.save_file(safetensors.numpy.load_file(source), tmp_path / "bad", {KEY: json.dumps(top[""])})
        with pytest.raises(DataError, match="bad: not a whole datapipe checkpoint"):
            load_checkpoint(tmp_path / "bad")


def test_a_run_keeps_its_best_checkpoint_and_numbered_ones(tmp_path, positions):
    def run(steps, **options):
        plan = Plan(steps=steps, report_every=10, keep_every=15)
        return train(small_stream(), tmp_path, model=small_network(), plan=plan, **options)

    def numbered():
        return {path.name: load_checkpoint(path).snapshot.updates for path in tmp_path.glob("checkpoint-*")}

    assert run(40)["best_step"] == 40
    assert_same_checkpoints(tmp_path / "best.safetensors", tmp_path)
    assert numbered() == {"checkpoint-15.safetensors": 15, "checkpoint-30.safetensors": 30}
    backwards = positions[::50].replace(score=-positions[::50].score, result=-positions[::50].result)
    with pytest.warns(RuntimeWarning, match="validation loss was lowest at step 45, which .*best.safetensors holds"):
        assert run(120, resume=True, validation=backwards)["best_step"] == 45  # The first report on these positions.
    assert_same_checkpoints(tmp_path / "best.safetensors", tmp_path / "checkpoint-45.safetensors")
    run(15, force=True)
    assert numbered() == {"checkpoint-15.safetensors": 15}
