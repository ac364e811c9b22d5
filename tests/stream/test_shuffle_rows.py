import numpy as np
import pytest

import datapipe as dp
from tests.stream.common import names, run, same_rows


@pytest.mark.parametrize("match", [None, "default", dp.Match(mode="weigh")])
def test_a_state_marks_a_new_shuffle_after_about_so_many_rows(match):
    stream = dp.Stream([dp.sample_path()] * 24, features=None, match=match, shuffle_rows=2_000_000)
    with stream.open(epochs=1) as batches:
        offsets = [batches.state()["offset"] for _ in batches]
    assert max(offsets) == pytest.approx(2_000_000, rel=0.25)


def test_more_rows_shuffled_together_keep_a_games_rows_further_apart(sample, games, tmp_path):
    numbers = np.repeat(np.arange(len(games)), [game.stop - game.start for game in games])
    for copy in range(6):
        dp.write(tmp_path / f"{copy}.binpack", sample.replace(score=numbers + copy * len(games)))

    def others_of_its_game(shuffle_rows):
        stream = dp.Stream(tmp_path, features=None, skip=None, match=None, shuffle_rows=shuffle_rows)
        with stream.open() as batches:
            _, counts = np.unique(next(batches).score, return_counts=True)
        return (counts * (counts - 1)).sum() / counts.sum()

    assert others_of_its_game(2_400_000) < 0.4 * others_of_its_game(800_000)


def test_it_changes_only_the_order_of_an_unmatched_epoch():
    few, many = (
        run(dp.Stream([dp.sample_path()] * 3, features=None, match=None, shuffle_rows=rows))[0] for rows in (1, 10**8)
    )
    assert same_rows(few, many) and not np.array_equal(names(few), names(many))


@pytest.mark.parametrize("rows", [0, 1 << 31, 2.5])
def test_a_number_that_cannot_be_is_refused(rows):
    with pytest.raises((TypeError, ValueError), match="shuffle_rows"):
        dp.Stream(dp.sample_path(), shuffle_rows=rows)


def test_a_recipe_holds_it(tmp_path):
    dp.Stream(dp.sample_path(), shuffle_rows=16_000_000).save(tmp_path / "recipe.toml")
    assert dp.Stream.load(tmp_path / "recipe.toml").shuffle_rows == 16_000_000
