"""Recipes that an earlier release pickled still load, and mean the same."""

import operator
import pickle
import shutil
from pathlib import Path

import datapipe as dp
from datapipe.analysis import AuditModel, ClusterModel, SurvivalModel

FIXTURES = Path(__file__).parent / "fixtures"


def test_pickles_of_the_first_release_equal_the_same_recipes_made_today(tmp_path, monkeypatch):
    stored = pickle.loads((FIXTURES / "recipes-v1.pickle").read_bytes())
    assert stored["source"] == dp.Source("games.binpack", score_scale=2.08)
    assert stored["skip"] == dp.Skip(random=3, opening="heavy")
    assert stored["match"] == dp.Match(key=("piece_count", "result"), target="uniform", tolerance=0.05)
    for name, model in (("clusters", ClusterModel), ("audit", AuditModel), ("survival", SurvivalModel)):
        assert stored[name] == model.load(FIXTURES / f"{name}-v1.json")

    monkeypatch.chdir(tmp_path)
    for name in ("games.binpack", "more.binpack"):
        shutil.copy(dp.sample_path(), name)
    match = dp.Match(key=dp.Key(operator.attrgetter("phase"), bins=25), target="uniform")
    paths = {"games.binpack": 3, dp.Source("more.binpack", lossy=True): 1}
    today = dp.Stream(paths, batch_size=512, features="Chess768", match=match, holdout=0.1)
    with stored["stream"].open() as old, today.open() as new:
        assert (next(old).white == next(new).white).all()


def test_pickles_of_the_drop_ins_configs_equal_those_made_today():
    from datapipe.nnue_pytorch import DataloaderDDPConfig, DataloaderSkipConfig  # This needs the torch extra.

    stored = pickle.loads((FIXTURES / "recipes-v1.pickle").read_bytes())
    assert stored["skip config"] == DataloaderSkipConfig(random_fen_skipping=3)
    assert stored["ddp config"] == DataloaderDDPConfig(1, 2)
