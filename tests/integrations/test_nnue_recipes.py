"""A recipe in place of the trainer's file names, and the warnings that the trainer's users get."""

import itertools
import warnings

import numpy as np
import pytest

import datapipe as dp
import datapipe.nnue_pytorch as data_loader
from datapipe.nnue_pytorch import DataloaderSkipConfig

ALL_OFF = DataloaderSkipConfig(filtered=False, wld_filtered=False, soft_early_fen_skipping=0)
ONE_SOURCE = '[[sources]]\npath = "a.binpack"\n'

pytestmark = pytest.mark.filterwarnings("ignore:.*(have no rows|times in an epoch)")


@pytest.fixture(scope="module")
def sample():
    return dp.Positions.concatenate(dp.read(dp.sample_path()))


@pytest.fixture
def recipe(sample, tmp_path, monkeypatch):
    """Writes a recipe beside two files. A score is the ply plus 1 in the first, and minus that in the other."""
    monkeypatch.delenv("DATAPIPE_SEED", raising=False)
    positions = sample[:20_000]
    for name, sign in (("a", 1), ("b", -1)):
        dp.write(tmp_path / f"{name}.binpack", [positions.replace(score=sign * (positions.ply.astype(int) + 1))])

    def write(text):
        (tmp_path / "recipe.toml").write_text(text)
        return str(tmp_path / "recipe.toml")

    return write


def scores(path, config=ALL_OFF, batches=4):
    dataset = data_loader.SparseBatchDataset("HalfKAv2_hm^", (path,), 1000, config=config)
    return np.concatenate([batch[5].flatten() for batch in itertools.islice(dataset, batches)])


def test_a_recipe_brings_its_sources_weights_and_where(recipe):
    found = scores(recipe(f'where = "ply < 100"\n{ONE_SOURCE}weight = 3\n[[sources]]\npath = "b.binpack"\nweight = 1'))
    assert (found > 0).mean() == pytest.approx(0.75, abs=0.04)
    assert abs(found).max() == 100


def test_the_shape_of_the_batches_is_the_trainers(recipe):
    path = recipe(f'batch_size = 7\nfeatures = "Chess768"\nperspective = "mover"\nseed = 1\n{ONE_SOURCE}')
    plain = [path.replace("recipe.toml", "a.binpack")]
    got, wanted = (next(data_loader.SparseBatchProvider("HalfKAv2_hm", one, 50, seed=1)) for one in ([path], plain))
    assert all(np.array_equal(*pair) for pair in zip(got, wanted, strict=True))
    assert len(next(data_loader.FenBatchProvider(path, True, 1, 50))) == 50


def test_the_trainers_skip_options_apply_unless_the_recipe_states_its_own(recipe):
    config = DataloaderSkipConfig(early_fen_skipping=40, wld_filtered=False)
    assert scores(recipe(ONE_SOURCE), config).min() == 42
    assert scores(recipe(f"{ONE_SOURCE}[skip]\nearly_ply = 25"), config).min() == 27
    assert scores(recipe(f"{ONE_SOURCE}[[stages]]\nskip = {{ capture = false }}"), config).min() == 42


def test_a_recipes_stages_follow_each_other_and_resume(recipe):
    path = recipe(f'{ONE_SOURCE}[[stages]]\nrows = 2000\n[[stages]]\nsources = ["b.binpack"]')

    def provider():
        return data_loader.SparseBatchProvider("Chess768", [path], 1000, config=ALL_OFF)

    first, second = provider(), provider()
    next(first)
    second.load_state_dict(first.state_dict())
    rest, again = (np.concatenate([next(one)[5].flatten() for _ in range(3)]) for one in (first, second))
    assert np.array_equal(rest, again)
    assert (rest[:1000] > 0).all() and (rest[1000:] < 0).all()


def test_a_recipe_can_pass_over_damage(recipe, tmp_path):
    (tmp_path / "a.binpack").write_bytes((tmp_path / "a.binpack").read_bytes() + b"BINP\xff\x00\x00\x00cut")
    with pytest.raises(dp.DataError, match=r"a\.binpack"):
        scores(recipe(ONE_SOURCE))
    with pytest.warns(dp.DataWarning, match="passing over"):
        assert len(scores(recipe(f'on_error = "skip"\n{ONE_SOURCE}'))) == 4000


def test_a_recipe_has_a_fixed_order_only_if_it_states_a_seed(recipe, monkeypatch):
    assert not np.array_equal(scores(recipe(ONE_SOURCE)), scores(recipe(ONE_SOURCE)))
    path = recipe(f"seed = 4\n{ONE_SOURCE}")
    stated = scores(path)
    assert np.array_equal(scores(path), stated)
    monkeypatch.setenv("DATAPIPE_SEED", "5")
    assert not np.array_equal(scores(path), stated)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("seed = 1", "no \\[\\[sources"), (f'{ONE_SOURCE}[match]\nmode = "weigh"', "no weights"), ("were = 1", "'where'")],
)
def test_a_recipe_that_the_trainer_cannot_follow_is_refused(recipe, text, cause):
    with pytest.raises(dp.DataError, match=rf"recipe\.toml: .*{cause}"):
        scores(recipe(text))


def test_a_recipe_must_be_the_only_file_name(recipe):
    with pytest.raises(ValueError, match="only file name"):
        data_loader.SparseBatchProvider("Chess768", [dp.sample_path(), recipe(ONE_SOURCE)], 10)


def messages(path, **options):
    config = DataloaderSkipConfig(**options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert list(data_loader.SparseBatchProvider("Chess768", [path], 16384, False, 1, config, seed=0))
    return [str(one.message) for one in caught]


def with_more_endings(positions, copies, path):
    """A match passes over most of such a file, in which the positions with eight pieces come many times."""
    dp.write(path, [positions, *[positions[positions.piece_count == 8]] * copies])
    return path


def test_the_trainers_own_options_never_warn_of_a_scarce_bin(sample, tmp_path):
    mostly_endings = with_more_endings(sample[:6000], 4000, tmp_path / "endings.binpack")
    assert not messages(mostly_endings)
    stream = dp.Stream(mostly_endings, match=dp.Match(mix="nnue-pytorch", tolerance=0.003))
    with pytest.warns(dp.DataWarning, match="scarce bin"):
        list(stream.open(epochs=1))


def test_warnings_name_only_options_that_the_trainer_has(sample, tmp_path):
    dp.write(tmp_path / "few.binpack", sample[sample.piece_count < 12])
    dp.write(tmp_path / "rare.binpack", [sample[sample.piece_count < 12], sample[:300]])
    [absent] = messages(tmp_path / "few.binpack")
    [missed] = messages(tmp_path / "rare.binpack", exact_piece_counts=True)
    [low] = messages(with_more_endings(sample[:20_000], 1000, tmp_path / "endings.binpack"), exact_piece_counts=True)
    assert "have no rows" in absent and "cannot meet" in missed and "limits the yield" in low
    for message in (absent, missed, low):
        assert "lower pc_y" in message
        assert not any(word in message for word in ("tolerance", "max_copies", "min_keep", "target"))
