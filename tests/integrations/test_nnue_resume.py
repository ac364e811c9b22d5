"""The drop-in's states, and its ranks under DataLoader workers."""

import itertools
import json
import threading
import warnings
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

import datapipe as dp
import datapipe.nnue_pytorch as data_loader
from datapipe.integrations.pytorch import Prefetcher

ROOT = Path(__file__).parents[2]
ALL_OFF = data_loader.DataloaderSkipConfig(filtered=False, wld_filtered=False, soft_early_fen_skipping=0)

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:.*multi-threaded, use of fork", "ignore:.*(chunks|ranks|round)"
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """6,000 positions, which their scores tell apart."""
    positions = next(iter(dp.read(dp.sample_path())))[:6000]
    path = tmp_path_factory.mktemp("resume") / "numbered.binpack"
    dp.write(path, [positions.replace(score=range(1, 6001))])
    return path


@pytest.fixture
def dataset(path):
    return lambda **options: data_loader.SparseBatchDataset("Chess768", [path], 500, config=ALL_OFF, **options)


def take(batches, count=None):
    return [b if isinstance(b[0], str) else b[5].flatten().tolist() for b in itertools.islice(batches, count)]


def stored(holder):
    return json.loads(json.dumps(holder.state_dict()))


def resumed(holder, state):
    holder.load_state_dict(state)
    return holder


@pytest.fixture(params=["sparse", "fen", "dataset", "fixed", "fixed provider"])
def make(request, path, dataset):
    def provider(**options):
        return data_loader.SparseBatchProvider("Chess768", [path], 500, config=ALL_OFF, **options)

    return {
        "sparse": provider,
        "fen": lambda **options: data_loader.FenBatchProvider(path, True, 1, 500, ALL_OFF, **options),
        "dataset": dataset,
        "fixed": lambda **options: data_loader.FixedNumBatchesDataset(dataset(**options), 99),
        "fixed provider": lambda **options: data_loader.FixedNumBatchesDataset(provider(**options), 99),
    }[request.param]


@pytest.mark.parametrize("taken", [0, 5, 12, 17])
def test_a_resumed_loader_gives_the_batches_of_an_unbroken_one(make, taken):
    unbroken, first = take(make(seed=3), taken + 10), make(seed=3)
    take(first, taken)
    state = stored(first)
    second = resumed(make(seed=3), state)
    assert stored(second)["version"] == 2
    assert take(second, 4) == unbroken[taken : taken + 4]
    assert take(resumed(make(seed=3), stored(second)), 6) == unbroken[taken + 4 :]
    assert take(resumed(second, state), 2) == unbroken[taken : taken + 2]
    assert take(resumed(make(seed=3), stored(resumed(make(seed=3), state))), 2) == unbroken[taken : taken + 2]


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize("taken", [0, 5])
def test_a_state_carries_its_seed(make, capsys, seed, taken):
    first = make(seed=seed)
    take(first, taken)
    state = stored(first)
    first = resumed(first, state)
    capsys.readouterr()
    assert take(resumed(make(), state), 3) == take(first, 3)
    assert "seed" not in capsys.readouterr().err


def test_a_state_that_does_not_fit_is_refused(make):
    other = make(seed=1)
    take(other, 1)
    with pytest.raises(ValueError, match="seed was 1 and is 2"):
        take(resumed(make(seed=2), stored(other)), 1)
    with pytest.raises(ValueError, match="rank was 0 and is 1"):
        take(resumed(make(seed=1, ddp_config=data_loader.DataloaderDDPConfig(1, 2)), stored(other)), 1)
    with pytest.raises(ValueError, match="later version"):
        other.load_state_dict(stored(other) | {"version": 3})
    with pytest.raises(ValueError, match="not a state from"):
        other.load_state_dict({"version": 1})


def test_a_datasets_state_has_each_iterator_that_is_in_use(dataset):
    first = dataset()
    take(first, 1)
    train, validation = iter(first), iter(first)
    take(train, 3), take(validation, 1)
    second = resumed(dataset(), stored(first))
    assert [take(second, 2) for _ in range(3)] == [take(train, 2), take(validation, 2), take(first, 2)]


def test_a_finite_dataset_that_has_ended_resumes_with_its_next_pass(dataset):
    first = dataset(cyclic=False)
    assert len(take(first)) == 12
    assert take(resumed(dataset(cyclic=False), stored(first))) == take(first)


def test_a_dataset_does_not_keep_a_dropped_iterators_threads(dataset):
    before, kept = set(threading.enumerate()), dataset()
    take(kept, 1)
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()


def test_batches_in_the_queue_for_a_gpu_do_not_count(dataset, monkeypatch):
    def on_the_cpu(pairs, device, depth):
        return Prefetcher(pairs, torch.device("cpu"), depth)

    def queued():
        return data_loader.FixedNumBatchesDataset(dataset(seed=4), 3, device="cuda")

    monkeypatch.setattr("datapipe.integrations.drop_in.datasets.Prefetcher", on_the_cpu)
    first = queued()
    assert take(first) + take(resumed(queued(), stored(first))) == take(dataset(seed=4), 6)


@pytest.mark.parametrize("version", [1, 2])
def test_stored_states_of_each_version_still_resume(version):
    states = json.loads((ROOT / f"tests/fixtures/drop-in-states-v{version}.json").read_text())

    def three(**options):
        path = ROOT / "tests/fixtures/three-positions.plain"
        return data_loader.SparseBatchDataset("Chess768", [path], 2, cyclic=False, config=ALL_OFF, **options)

    holders = {"provider": iter(three()), "dataset": three(), "fixed": data_loader.FixedNumBatchesDataset(three(), 1)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dp.DataWarning)  # A later plan resumes at the start of the epoch.
        for name, holder in holders.items():
            assert set(take(resumed(holder, states[name]), 1)[0]) < {-900, 0, 250}


@pytest.mark.parametrize("seed", [None, 5])
def test_ranks_that_began_in_version_1_keep_their_shares_and_places(tmp_path, seed):
    """The release made the states with seed 5, for training and validation, 10 rows into each rank's second epoch."""
    positions = next(iter(dp.read(dp.sample_path())))[:60].replace(score=range(60))
    for number in range(6):
        dp.write(tmp_path / f"{number}.bin", [positions[10 * number : 10 * number + 10]])

    def fixed(rank):
        ranks, files = data_loader.DataloaderDDPConfig(rank, 2), [str(tmp_path / "*.bin")]
        endless = data_loader.SparseBatchDataset("Chess768", files, 10, True, 1, ALL_OFF, ranks, seed=seed)
        return data_loader.FixedNumBatchesDataset(endless, 9)

    for one in json.loads((ROOT / "tests/fixtures/drop-in-states-v1-ranks.json").read_text()):
        first = resumed(fixed(one["rank"]), one["state"])
        with pytest.warns(dp.DataWarning, match="10 rows earlier"):
            batches = take(first, 1)
        batches += take(resumed(fixed(one["rank"]), stored(first)), 2)
        assert set(one["rest_of_the_epoch"]) < set(itertools.chain(*batches))


@pytest.mark.parametrize("persistent", [False, True])
def test_ranks_with_different_seeds_stay_disjoint_under_workers(dataset, capfd, persistent):
    def two_passes(rank):
        torch.manual_seed(100 + rank)
        part = dataset(ddp_config=data_loader.DataloaderDDPConfig(rank, 2))
        loader = DataLoader(part, batch_size=None, num_workers=2, persistent_workers=persistent)
        return [list(itertools.chain(*take(loader, 2))) for _ in range(2)]

    (first, second), (others_first, others_second) = two_passes(0), two_passes(1)
    assert len(set(first + others_first)) == len(set(second + others_second)) == 2000
    assert first != second
    assert capfd.readouterr().err.count("drew the seed") == 2


def test_a_state_is_refused_where_workers_would_make_it_wrong(dataset):
    shared, other = dataset(), dataset()
    take(DataLoader(shared, batch_size=None, num_workers=1), 1)
    for holder in (shared, data_loader.FixedNumBatchesDataset(shared, 1)):
        with pytest.raises(RuntimeError, match="num_workers=0"):
            holder.state_dict()
    take(other, 1)
    with pytest.raises(ValueError, match="num_workers=0"):
        take(DataLoader(resumed(dataset(), stored(other)), batch_size=None, num_workers=1), 1)
    with pytest.raises(TypeError, match="not range"):
        data_loader.FixedNumBatchesDataset(range(3), 1).state_dict()
