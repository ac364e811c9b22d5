"""Scores that a source scales, when they are read in order and when a stream decodes them."""

import numpy as np
import pytest

import datapipe as dp
from tests.stream.common import run, same_rows

HUGE, PLACE = 18_000, 300_000


def scaled(score, scale, decisive=19_000):
    if abs(score) >= decisive:
        return score if scale > 0 else -score
    return max(-30_999, min(round(score * scale), 30_999))


@pytest.mark.parametrize(
    ("scale", "bound"), [(2.08, {}), (0.5, {}), (0.5, {"decisive": 31_000}), (-1, {}), (-1000, {"decisive": 8_000})]
)
def test_every_score_is_scaled_and_rounded_but_decisive_and_missing_ones(sample, tmp_path, scale, bound):
    scores = range(-32_000, 32_001)
    dp.write(path := tmp_path / "a.binpack", sample[: len(scores) + 1].replace(score=[*scores, np.nan]))
    source = dp.Source(path, score_scale=scale, lossy=True, **bound)
    read = dp.Positions.concatenate(dp.read(source))
    np.testing.assert_array_equal(read.score, [*(scaled(score, scale, **bound) for score in scores), np.nan])
    assert same_rows(run(dp.Stream(source, features=None, skip=None, match=None))[0], read)


@pytest.fixture(scope="module", params=["all scored", "no score at the games' starts"])
def with_huge_score(request, sample, games, tmp_path_factory):
    """Unscored starts make a stream check a segment's cuts as it opens it, and not as it reads it."""
    scores = sample.score.clip(-3000, 3000)
    if request.param != "all scored":
        scores[[game.start for game in games]] = np.nan
    scores[PLACE] = HUGE
    path = tmp_path_factory.mktemp("huge") / "a.binpack"
    dp.write(path, [sample.replace(score=sample.score.clip(-3000, 3000))] * 4 + [sample.replace(score=scores)])
    return path


def test_a_score_that_becomes_too_large_is_the_same_error_in_a_stream(with_huge_score, small_windows):
    source = dp.Source(with_huge_score, score_scale=2.08)
    with pytest.raises(dp.DataError, match=r"offset \d+: score 18000 times 2.08 is as large as a mate") as in_order:
        list(dp.read(source))
    outcomes = set()
    for threads in (1, 3):
        delivered = 0
        with pytest.raises(dp.DataError) as streamed:
            for batch in dp.Stream(source, features=None, skip=None, match=None).open(epochs=1, threads=threads):
                assert not (abs(batch.score) > 2.08 * 3000).any()
                delivered += 1
        outcomes.add((delivered, str(streamed.value)))
    assert [message for _, message in outcomes] == [str(in_order.value)]


def test_sources_of_one_scale_clamp_only_if_they_are_lossy(with_huge_score):
    sound = dp.Source(dp.sample_path(), score_scale=2.08)
    options = {"features": None, "skip": None, "match": None, "where": "score == 30999"}
    assert len(run(dp.Stream([dp.Source(with_huge_score, score_scale=2.08, lossy=True), sound], **options))[0]) == 1
    strict, lossy = dp.Source(with_huge_score, score_scale=2.08), dp.Source(sound.path, score_scale=2.08, lossy=True)
    with pytest.raises(dp.DataError, match="as large as a mate"):
        run(dp.Stream([strict, lossy], **options))


def test_passing_over_such_a_score_loses_that_position_alone(with_huge_score, sample):
    source = dp.Source(with_huge_score, score_scale=2.08)
    with pytest.warns(dp.DataWarning, match="as large as a mate"):
        delivered, report = run(dp.Stream(source, features=None, skip=None, match=None, on_error="skip"))
    assert (len(delivered), report["lost"]["ranges"]) == (5 * len(sample) - 1, 1)
