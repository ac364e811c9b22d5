"""Starting a larger network from a smaller one."""

import chess
import numpy as np
import pytest

import datapipe as dp
from datapipe.training import Network, Plan, train
from datapipe.training.model.trained import load_trained
from tests.training.common import LAYOUT, small_stream

MIRRORED, UNMIRRORED = (",".join(map(str, layout)) for layout in (LAYOUT, range(64)))
QUICK = ("--batch-size=256", "--match=none", "--holdout-rows=1", "--steps=1")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    for name, options in {"one": {"buckets": 1}, "two": {"buckets": 2, "dense": (3,)}}.items():
        train(small_stream(), folder / name, model=Network(hidden=6, **options), plan=Plan(steps=40, report_every=40))
    return folder


@pytest.mark.parametrize(
    ("start", "options", "inputs", "buckets"),
    [
        ("one", ["--buckets=8"], 768, 8),
        ("two", ["--buckets=8", "--king-buckets", UNMIRRORED], 64 * 768, 8),
        ("one", ["--king-buckets", MIRRORED], 4 * 768, 1),
        ("one", ["--king-buckets", MIRRORED, "--factoriser", "--buckets=3"], 4 * 768, 3),
    ],
)
def test_a_grown_network_begins_with_the_same_evaluations(
    command, small, clients, positions, tmp_path, start, options, inputs, buckets
):
    arguments = ("train", clients[0], "--out", tmp_path, "--init", small / start, "--learning-rate=0", *QUICK, *options)
    status, _, err = command(*arguments)
    assert status == 0, err
    some = positions[::20]
    if MIRRORED in options:
        kings = some.pieces(chess.KING, chess.WHITE) | some.pieces(chess.KING, chess.BLACK)
        some = some[kings & np.uint64(0xF0F0F0F0F0F0F0F0) == 0]
    before, after = load_trained(small / start), load_trained(tmp_path)
    assert (len(after.model.transformer.weight), after.model.output.out_features) == (inputs, buckets)
    assert len(some) > 100 and before.evaluate(some).std() > 10
    np.testing.assert_allclose(after.evaluate(some), before.evaluate(some), atol=1e-3)
    assert command(*arguments, "--resume", "--steps=2")[0] == 0


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--hidden=8", "its --hidden is 6, not 8"),
        ("--dense=4", "its --dense is (3,), not (4,)"),
        ("--buckets=3", "its --buckets is 2, and 3 buckets do not divide those"),
        ("--buckets=1", "its --buckets is 2"),
        ("--features=HalfKAv2_hm", "only Chess768 grows"),
    ],
)
def test_what_would_change_the_evaluations_is_refused(command, small, clients, tmp_path, option, message):
    status, _, err = command("train", clients[0], "--out", tmp_path, "--init", small / "two", *QUICK, option)
    assert (status, message in err, list(tmp_path.iterdir())) == (1, True, [])


def test_a_factoriser_can_be_added_to_king_buckets(tmp_path, positions):
    stream = small_stream(features=dp.KingBuckets(LAYOUT))
    train(stream, tmp_path / "a", model=Network(stream.features, hidden=4), plan=Plan(steps=10))
    model = Network(stream.features, hidden=4, factoriser=True)
    train(stream, tmp_path / "b", model=model, plan=Plan(steps=1, learning_rate=0), init=tmp_path / "a")
    np.testing.assert_array_equal(*(load_trained(tmp_path / run).evaluate(positions[:500]) for run in "ab"))
