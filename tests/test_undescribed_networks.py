"""Networks with no description beside them: bullet's, and ours once they have lost it."""

import json

import chess
import numpy as np
import pytest

import datapipe as dp
from datapipe.jobs.relabel.network import NetworkScorer
from datapipe.network.description import Description
from datapipe.network.undescribed import padded
from datapipe.training import load_network
from tests.games import random_games

LAYOUT = [0, 0, 1, 1] + [2] * 28
FENS = [entry.fen for entry in random_games(3, seed=1)[::9]]


def weights(inputs, hidden, buckets, largest=127):
    luck = np.random.default_rng(hidden)
    sizes = {(inputs, hidden): 40, (hidden,): 90, (buckets, 2 * hidden): largest, (buckets,): 999}
    return [luck.integers(-most, most + 1, shape).astype("<i2") | 1 for shape, most in sizes.items()]


def save_as_bullet(path, arrays):
    data = b"".join(array.tobytes() for array in arrays)
    path.write_bytes(data + (b"bullet" * 11)[: -len(data) % 64])
    return path


def engine_score(arrays, fen, layout=None, qa=255, qb=64, scale=400):
    rows, bias, outputs, offsets = (array.astype(int) for array in arrays)
    board, sums = chess.Board(fen), []
    for side in (board.turn, not board.turn):
        flip = 0 if side else 56
        flip ^= 7 if layout and chess.square_file(board.king(side)) > 3 else 0
        king = board.king(side) ^ flip
        start = 768 * layout[king // 8 * 4 + king % 8] if layout else 0
        active = [
            384 * (p.color != side) + 64 * (p.piece_type - 1) + (at ^ flip) for at, p in board.piece_map().items()
        ]
        sums.append(bias + rows[start:][active].sum(axis=0))
    bucket = (len(board.piece_map()) - 2) // -(-32 // len(offsets))
    total = int(np.concatenate(sums).clip(0, qa) ** 2 @ outputs[bucket] / qa) + offsets[bucket]
    return int(total * scale / (qa * qb))


def scores(network):
    return network.evaluate(dp.Positions.from_fens(FENS)).tolist()


def test_bullets_network_is_read_once_its_shape_is_stated(tmp_path):
    path = save_as_bullet(tmp_path / "quantised.bin", arrays := weights(768, 32, 1))
    with pytest.raises(dp.DataError, match=r"quantised\.bin: .*bullet.*--hidden"):
        load_network(path)
    assert scores(load_network(tmp_path, hidden=32)) == [engine_score(arrays, fen) for fen in FENS]
    with pytest.raises(dp.DataError, match="they fit --hidden 32 --buckets 1"):
        load_network(path, hidden=32, buckets=8)


def test_its_size_completes_a_shape_with_king_buckets_and_another_quantisation(tmp_path):
    path = save_as_bullet(tmp_path / "net.nnue", arrays := weights(3 * 768, 16, 8))
    network = load_network(path, king_buckets=LAYOUT, qa=181, qb=128, eval_scale=300)
    assert scores(network) == [engine_score(arrays, fen, LAYOUT, 181, 128, 300) for fen in FENS]
    with pytest.raises(dp.DataError, match="do not fit the stated shape"):
        load_network(path, hidden=16, buckets=8)


@pytest.mark.parametrize("change", [{"qa": 181}, {"qb": 32}, {"scale": 300.0}])
def test_an_export_with_other_numbers_is_refused_without_its_description(tmp_path, change):
    data = b"".join(array.tobytes() for array in weights(768, 16, 8))
    (path := tmp_path / "net.bin").write_bytes(padded(data, Description(hidden=16, buckets=8)))
    assert load_network(path).description == Description(hidden=16, buckets=8)
    path.write_bytes(padded(data, description := Description(hidden=16, buckets=8, **change)))
    with pytest.raises(dp.DataError, match=r"net\.json is not beside it.*--qa"):
        load_network(path)
    stated = {name.replace("scale", "eval_scale"): value for name, value in change.items()}
    assert load_network(path, **stated).description == description


def test_no_usual_network_with_king_buckets_or_larger_weights_passes_for_the_first_releases(tmp_path):
    shapes = [(768 * count, hidden, buckets) for count in range(2, 11) for hidden in (16, 32, 64) for buckets in (1, 8)]
    for shape in [*shapes, (768, 16, 8, 250)]:
        data = b"".join(array.tobytes() for array in weights(*shape))
        (tmp_path / "net.bin").write_bytes(data + bytes(-len(data) % 64))
        with pytest.raises(dp.DataError, match="state its shape"):
            load_network(tmp_path / "net.bin")


def test_evaluate_play_and_relabel_take_bullets_network(tmp_path, command):
    path = save_as_bullet(tmp_path / "quantised.bin", arrays := weights(3 * 768, 16, 8))
    both_wings = [LAYOUT[4 * rank + min(file, 7 - file)] for rank in range(8) for file in range(8)]
    (tmp_path / "buckets.h").write_text(f"constexpr Array<int, 8, 8> Buckets = {{{str(both_wings)[1:-1]}}};")
    shape = "--king-buckets", tmp_path / "buckets.h", "--mirrored", "--qa", 181
    expected = [engine_score(arrays, fen, LAYOUT, qa=181) for fen in FENS]
    assert command("evaluate", tmp_path, "--fen", FENS[5], *shape)[:2] == (0, f"{expected[5]}\n")

    dp.write(tmp_path / "old.fen", dp.Positions.from_fens(FENS, score=1, result=0))
    assert command("evaluate", path, tmp_path / "old.fen", *shape)[0] == 0
    assert command("relabel", tmp_path / "old.fen", tmp_path / "new.fen", "--network", path, *shape)[0] == 0
    assert next(dp.read(tmp_path / "new.fen")).score.tolist() == expected

    games = "--games", 2, "--nodes", 20, "--json"
    assert json.loads(command("play", path, tmp_path, *games, *shape)[1])["games"] == 2
    status, _, errors = command("play", path, path, *games)
    assert status == 1 and "state its shape" in errors


def test_relabel_tells_apart_two_ways_of_reading_one_file(tmp_path):
    path = save_as_bullet(tmp_path / "quantised.bin", weights(768, 16, 1))
    first, again, other = (NetworkScorer(load_network(path, qa=qa)).settings() for qa in (255, 255, 181))
    assert first == again != other
