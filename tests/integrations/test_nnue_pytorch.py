import dataclasses
import itertools
import subprocess
import sys
import types
from pathlib import Path

import chess
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import datapipe as dp
import datapipe.nnue_pytorch as data_loader
from datapipe.nnue_pytorch import DataloaderDDPConfig, DataloaderSkipConfig

SAMPLE = str(dp.sample_path())
ALL_OFF = DataloaderSkipConfig(filtered=False, wld_filtered=False, soft_early_fen_skipping=0)
HEAVY = DataloaderSkipConfig(
    random_fen_skipping=10,
    early_fen_skipping=16,
    soft_early_fen_skipping=32,
    pc_y4=0.8,
    ply_y1=0.025,
    ply_x2=22,
    ply_y2=0.05,
    ply_x3=25.5,
    ply_y3=0.2,
    ply_x4=28,
)
LEVEL = dp.Match(target=[0, 0] + [1] * 31)

pytestmark = [
    pytest.mark.usefixtures("fixed_seed"),
    pytest.mark.filterwarnings(
        "ignore:.*(distance from the target|cannot meet the spline|limits the yield)",
        "ignore:This DataLoader will create",
        "ignore:.*multi-threaded, use of fork",
    ),
]


@pytest.fixture(scope="module")
def one_segment(reference, tmp_path_factory):
    """So little data is read at once, and the drop-in then has the order of a plain stream with its seed."""
    path = tmp_path_factory.mktemp("drop-in") / "part.binpack"
    dp.write(path, dp.Positions.concatenate(dp.read(reference))[:150_000])
    return path


def one_pass(path, config=None, **options):
    provider = data_loader.SparseBatchProvider("HalfKAv2_hm", [path], 16384, False, 2, config, **options)
    return [torch.cat(parts) for parts in zip(*provider, strict=True)]


def scores(batches, count=None):
    return [batch[5].flatten().tolist() for batch in itertools.islice(batches, count)]


def dataset(**options):
    return data_loader.SparseBatchDataset("HalfKAv2_hm", [SAMPLE], 64, **options)


def test_tensors_have_the_trainers_order_types_and_points_of_view():
    exact = DataloaderSkipConfig(exact_piece_counts=True)
    tensors = next(data_loader.SparseBatchProvider("Full_Threats+HalfKAv2_hm^", [SAMPLE], 100, config=exact))
    with dp.Stream(SAMPLE, batch_size=100, features="Full_Threats+HalfKAv2_hm").open() as batches:
        batch = next(batches)
    boards = [chess.Board(fen) for fen in batch.positions.fens()]
    wanted = [
        torch.tensor([[float(board.turn == chess.WHITE)] for board in boards]),
        torch.tensor([[float(board.turn == chess.BLACK)] for board in boards]),
        torch.tensor(batch.white, dtype=torch.int32),
        torch.tensor(batch.black, dtype=torch.int32),
        torch.tensor([[{-1: 0.0, 0: 0.5, 1: 1.0}[result]] for result in batch.result]),
        torch.tensor([[score] for score in batch.score.tolist()]),
        torch.tensor([len(board.piece_map()) for board in boards]),
    ]
    torch.testing.assert_close(list(tensors), wanted, rtol=0, atol=0)
    assert all(tensor.is_contiguous() for tensor in tensors)


@pytest.mark.parametrize(
    ("config", "skip", "match"),
    [
        (DataloaderSkipConfig(), "default", "default"),
        (HEAVY, "heavy", "heavy"),
        (ALL_OFF, "none", None),
        (dataclasses.replace(ALL_OFF, simple_eval_skipping=500, pc_y1=9), "none", None),
        ({"filtered": False}, dp.Skip(capture=False, check=False), "default"),
        ({"wld_filtered": False, "param_index": 3}, dp.Skip(result_mismatch=False), "default"),
        ({"simple_eval_skipping": 200}, dp.Skip(balanced=200), "default"),
        ({"early_fen_skipping": 0, "soft_early_fen_skipping": -1}, dp.Skip(early_ply=0, opening=None), "default"),
        ({"soft_early_fen_skipping": 9}, dp.Skip(opening=[(0, 0.1), (6, 0.15), (8, 0.2)]), "default"),
        (
            {"ply_x1": 2, "ply_y1": -1, "ply_x2": 6, "ply_y2": 1, "ply_y3": 3, "ply_y4": 1},
            dp.Skip(opening=[(4, 0), (6, 1)]),
            "default",
        ),
        ({f"pc_y{knot}": 1 for knot in range(5)}, "default", LEVEL),
        ({f"pc_y{knot}": 0 for knot in range(5)}, "default", "uniform"),
    ],
)
def test_each_option_means_its_rule(one_segment, config, skip, match):
    if isinstance(config, dict):  # As the trainer's own class would be: the same fields on another type.
        config = types.SimpleNamespace(**vars(DataloaderSkipConfig(**config, exact_piece_counts=True)))
    else:
        config = dataclasses.replace(config, exact_piece_counts=True)
    with dp.Stream(one_segment, skip=skip, match=match).open(epochs=1) as batches:
        wanted = np.concatenate([batch.white for batch in batches])
    assert np.array_equal(one_pass(one_segment, config)[2], wanted)


def test_the_trainers_own_config_gives_its_loaders_mix_and_not_the_spline(reference):
    def shares(piece_counts):
        return np.bincount(piece_counts, minlength=33) / len(piece_counts)

    config = DataloaderSkipConfig(early_fen_skipping=28)  # It leaves few positions with nearly all their pieces.
    fields = {name: value for name, value in vars(config).items() if name != "exact_piece_counts"}
    usual = shares(one_pass(reference, types.SimpleNamespace(**fields))[6])
    exact = shares(one_pass(reference, dataclasses.replace(config, exact_piece_counts=True))[6])
    stream = dp.Stream(reference, skip=dp.Skip(early_ply=28), match=dp.Match(mix="nnue-pytorch", tolerance=0))
    with stream.open(epochs=1) as batches:
        theirs = shares(np.concatenate([batch.piece_count for batch in batches]))
    assert abs(usual - theirs).sum() / 2 < 0.01 < abs(exact - theirs).sum() / 2


def test_the_large_tensors_are_the_streams_arrays_and_not_copies(monkeypatch):
    made, advance = [], dp.Batches.__next__
    monkeypatch.setattr(dp.Batches, "__next__", lambda batches: made.append(advance(batches)) or made[-1])
    _, _, white, black, _, score, piece_count = data_loader.FixedNumBatchesDataset(dataset(), 1, pin_memory=False)[0]
    arrays = made[0].white, made[0].black, made[0].score, made[0].piece_count
    assert [tensor.data_ptr() for tensor in (white, black, score, piece_count)] == [one.ctypes.data for one in arrays]


def test_with_every_rule_off_a_missing_score_is_32002(reference):
    score = one_pass(reference, ALL_OFF)[5]
    assert (len(score), int((score == 32002).sum()), int(score.isnan().sum())) == (434_921, 10_200, 0)


def test_a_missing_result_is_an_error_and_not_a_nan_loss(tmp_path):
    (tmp_path / "bare.fen").write_text(chess.STARTING_FEN + "\n")
    with pytest.raises(dp.DataError, match=r"bare\.fen: rnbq.* has no result"):
        one_pass(tmp_path / "bare.fen", ALL_OFF)


@pytest.mark.filterwarnings("ignore:the data has fewer chunks")
def test_ranks_and_workers_split_the_data():
    def rows(tensors):
        return np.sort((tensors[2].sum(1) << 16) + tensors[5].flatten().long())

    halves = [rows(one_pass(SAMPLE, ALL_OFF, ddp_config=DataloaderDDPConfig(rank, 2))) for rank in range(2)]
    whole = rows(one_pass(SAMPLE, ALL_OFF))
    assert np.array_equal(np.sort(np.concatenate(halves)), whole)
    assert min(map(len, halves)) > len(whole) / 3
    finite = data_loader.SparseBatchDataset("HalfKAv2_hm", [SAMPLE], 16384, cyclic=False, config=ALL_OFF)
    loaded = DataLoader(finite, batch_size=None, num_workers=2)
    assert np.array_equal(rows([torch.cat(parts) for parts in zip(*loaded, strict=True)]), whole)


def test_epochs_go_on_and_validation_does_not_replay_them():
    endless = dataset()
    train, validation = (
        DataLoader(data_loader.FixedNumBatchesDataset(endless, 3, pin_memory=True), batch_size=None) for _ in range(2)
    )
    first, checked, second = scores(train), scores(validation), scores(train)
    assert first + second == scores(dataset(), 6)
    assert len(checked) == 3
    assert not any(batch in first + second for batch in checked)


def test_fixed_batches_take_any_iterable_at_first_use():
    fixed = data_loader.FixedNumBatchesDataset(range(5), 3)
    assert fixed.iter is None
    assert (list(fixed), list(fixed)) == ([0, 1, 2], [3, 4])


def test_the_argument_or_else_the_environment_gives_the_seed(monkeypatch):
    usual, seventh = scores(dataset(), 1), scores(dataset(seed=7), 1)
    monkeypatch.setenv("DATAPIPE_SEED", "7")
    assert scores(dataset(), 1) == seventh != usual
    assert scores(dataset(seed=0), 1) == usual
    monkeypatch.setenv("DATAPIPE_SEED", "seven")
    with pytest.raises(ValueError, match="DATAPIPE_SEED"):
        iter(dataset())


def test_fens_are_those_of_the_same_positions():
    config = DataloaderSkipConfig(random_fen_skipping=5, soft_early_fen_skipping=-1)
    fens = next(data_loader.FenBatchProvider(SAMPLE, True, 1, 50, config))
    tensors = next(data_loader.SparseBatchProvider("HalfKAv2_hm", [SAMPLE], 50, config=config))
    labels = tensors[5].flatten().tolist(), [1] * 50, (2 * tensors[4] - 1).flatten().tolist()
    batch = data_loader.get_sparse_batch_from_fens("HalfKAv2_hm", fens, *labels)
    batch.contents.get_tensors("cpu")[2].zero_()
    again = batch.contents.get_tensors("cpu")
    data_loader.destroy_sparse_batch(batch)
    torch.testing.assert_close(again, tensors, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["HalfKAv2_hm", "Full_Threats", "PP_3Wide"])
def test_batches_from_fens_have_the_indices_of_nnue_pytorchs_loader(data, name):
    oracle = np.load(data / "reference/features.npz")
    zeros = [0] * len(oracle["fen"])
    batch = data_loader.get_sparse_batch_from_fens(name, oracle["fen"].tolist(), zeros, zeros, zeros)
    for side, indices in zip(("white", "black"), batch.contents.get_tensors("cpu")[2:4], strict=True):
        assert np.array_equal(np.sort(indices.numpy()), np.sort(oracle[f"{name}.{side}"]))


def test_no_fens_give_no_rows_and_uneven_lists_are_refused():
    empty = data_loader.get_sparse_batch_from_fens("HalfKAv2_hm", [], [], [], [])
    assert empty.contents.get_tensors("cpu")[2].shape == (0, 32)
    with pytest.raises(ValueError, match="1 FENs, 0 scores"):
        data_loader.get_sparse_batch_from_fens("HalfKAv2_hm", [chess.STARTING_FEN], [], [1], [0])


@pytest.mark.parametrize(("package", "found"), [('__version__ = "0.31.4"', "python-chess 0.31.4"), ("", "no version")])
def test_an_old_python_chess_on_top_is_named_with_the_remedy(tmp_path, package, found):
    (tmp_path / "chess.py").write_text(package)
    code = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import datapipe.nnue_pytorch"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert found in done.stderr.splitlines()[-1]
    assert "pip uninstall -y python-chess" in done.stderr.splitlines()[-1]
