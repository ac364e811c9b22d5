import functools

import numpy as np
import pytest

import datapipe as dp
from datapipe.analysis import audit, clusters, survival
from datapipe.analysis.options import SurveyOptions
from datapipe.analysis.shard import Shard
from datapipe.analysis.survey import survey
from datapipe.analysis.trees.histograms import TreeSettings
from datapipe.cluster.engine import open_engine
from tests.analysis.datasets import joined, rows_in, write
from tests.ray_nodes import two_nodes

ANALYSES = [
    functools.partial(clusters, k=5, sample=20_000),
    functools.partial(audit, sample=20_000),
    functools.partial(survival, sample=500),
]


class OpenShard(Shard):
    def columns(self):
        return self.sample

    def held(self):
        return self.most_held

    def keys(self):
        """The shard asks for them whenever it is about to thin what it holds."""
        keys = super().keys()
        self.most_held = max(getattr(self, "most_held", 0), sum(map(len, keys.values())))
        return keys


class OpenGameShard(OpenShard):
    whole_games = True


@pytest.fixture(scope="module")
def on_ray():
    with two_nodes() as address, open_engine("ray", address) as engine:
        yield engine


@pytest.mark.parametrize("analyse", ANALYSES)
def test_1_2_and_7_shards_give_the_same_report_and_model(three_files, analyse):
    one, two, seven = (analyse(three_files, shards=shards) for shards in (1, 2, 7))
    assert one == two == seven
    assert one.report["sampled"]
    assert analyse(three_files, seed=1).model != one.model


@pytest.mark.parametrize("analyse", ANALYSES)
def test_shards_without_a_segment_change_nothing(small, analyse):
    assert analyse(small, shards=7) == analyse(small)


@pytest.mark.parametrize("analyse", [*ANALYSES, functools.partial(ANALYSES[1], find_splits="workers")])
def test_two_ray_nodes_give_the_same_report_and_model(three_files, on_ray, analyse, monkeypatch):
    monkeypatch.setattr("datapipe.analysis.labels.analysis.TreeSettings", functools.partial(TreeSettings, rounds=3))
    assert analyse(three_files, shards=2, engine=on_ray) == analyse(three_files)


def test_a_sample_is_even_bounded_and_knows_its_rows_places(three_files):
    rows = rows_in(three_files[2])
    with survey(three_files[2], OpenShard, SurveyOptions(sample=3000)) as data:
        (sample,), (held,) = data.map("columns"), data.map("held")
    assert (data.report["read"], data.report["used"]) == (len(rows), 3000)
    assert held < len(rows) / 3
    assert np.array_equal(sample["rows"], rows[sample["position"]])
    assert np.bincount(sample["position"] * 5 // len(rows)) == pytest.approx([600] * 5, rel=0.15)


def test_equal_rows_do_not_swell_a_sample(games, tmp_path):
    with survey(write(tmp_path / "same.bin", games[0][[0] * 50_000]), OpenShard, SurveyOptions(sample=100)) as data:
        assert 100 <= data.size < 110


def test_files_share_a_sample_of_whole_games_equally_and_a_small_one_is_kept_whole(games, three_files):
    with survey(three_files, OpenGameShard, SurveyOptions(sample=30_000)) as data:
        (sample,) = data.map("columns")
    first, second, third = np.bincount(sample["file"])
    assert second == len(joined(games[150:200]))
    assert [first, third] == pytest.approx([(30_000 - second) / 2] * 2, abs=320)
    kept = np.isin(np.arange(data.positions[0]), sample["position"][sample["file"] == 0])
    assert all(len(set(game)) == 1 for game in np.split(kept, np.cumsum([len(game) for game in games[:149]])))


def test_other_line_ends_and_another_format_give_the_same_model(three_files, tmp_path):
    (tmp_path / "crlf.plain").write_bytes(three_files[2].read_bytes().replace(b"\n", b"\r\n"))
    paths = three_files[2], tmp_path / "crlf.plain", write(tmp_path / "c.binpack", rows_in(three_files[2]))
    assert len({ANALYSES[0](path).model for path in paths}) == 1


def test_damage_is_an_error_or_one_warning_and_a_count(three_files, tmp_path):
    path = tmp_path / "damaged.plain"
    path.write_bytes(three_files[2].read_bytes().replace(b"score 77\n", b"score ?\n"))
    with pytest.raises(dp.DataError, match=r"damaged\.plain: line \d+"):
        clusters(path, 2, shards=3)
    with pytest.warns(dp.DataWarning) as warned:
        report = clusters(path, 2, shards=3, on_error="skip").report
    assert len(warned) == 1
    assert report["damaged_bytes"] > 0
