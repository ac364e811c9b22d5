"""Move generation, accumulators and the search, against python-chess and the exported network's own evaluation."""

import chess
import numpy as np
import pytest

import datapipe as dp
from datapipe.board.generation import MAX_MOVES, legal_moves
from datapipe.board.legality import play
from datapipe.board.positions import rows_of
from datapipe.board.record import empty_rows, load_board, load_label, store_row
from datapipe.jit.compile import kernel
from datapipe.jobs.play.accumulators import refresh, static_score, update
from datapipe.jobs.play.game import Opening, play_game
from datapipe.jobs.play.pairs import load_weights
from datapipe.network.exported import load_network
from tests.games import AWKWARD_FENS, random_games
from tests.play.networks import material_network, random_network

MIRRORED = dp.KingBuckets([0, 1, 2, 3] + [4] * 12 + [5] * 16)
UNMIRRORED = dp.KingBuckets([square % 3 for square in range(64)])


def rows_for(*fens):
    return rows_of(dp.Positions.from_fens(fens))


@kernel
def _children(rows, moves, children):
    count = 0
    for row in range(len(rows)):
        board = load_board(rows, row)
        for index in range(legal_moves(board, moves)):
            store_row(children, count, play(board, moves[index]), load_label(rows, row))
            count += 1
    return count


def perft(fen, depth):
    rows = rows_for(fen)
    for _ in range(depth):
        children = empty_rows(100 * len(rows) + MAX_MOVES)
        rows = children[: _children(rows, np.empty(MAX_MOVES, np.int64), children)]
    return len(rows)


def their_perft(board, depth):
    if depth == 1:
        return board.legal_moves.count()
    total = 0
    for move in board.legal_moves:
        board.push(move)
        total += their_perft(board, depth - 1)
        board.pop()
    return total


@pytest.mark.parametrize(
    "fen",
    [
        "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq - 0 1",
        "8/2p5/3p4/KP5r/1R3p1k/8/4P1P1/8 w - - 0 1",
        "r3k2r/Pppp1ppp/1b3nbN/nP6/BBP1P3/q4N2/Pp1P2PP/R2Q1RK1 w kq - 0 1",
        "1r2k1r1/p5p1/8/8/8/8/1P4P1/RK4R1 w AGbg - 0 1",
        "rr3krb/8/8/8/8/8/8/qRK3R1 w BGbg - 0 1",
    ],
)
def test_perft_agrees_with_python_chess(fen):
    assert perft(fen, 3) == their_perft(chess.Board(fen, chess960=True), 3)


def test_perft_agrees_in_awkward_and_random_chess960_positions():
    for fen in [*AWKWARD_FENS, *(entry.fen for entry in random_games(6, seed=1, chess960=True)[::8])]:
        assert perft(fen, 2) == their_perft(chess.Board(fen, chess960=True), 2), fen


@kernel
def _incremental_scores(weights, rows, accumulators, scores):
    for colour in range(2):
        refresh(weights, load_board(rows, 0), colour, accumulators[colour])
    for row in range(len(rows)):
        if row:
            update(weights, load_board(rows, row - 1), load_board(rows, row), accumulators, row)
        scores[row] = static_score(weights, load_board(rows, row), accumulators, row)


@pytest.mark.parametrize(
    ("features", "options"),
    [("Chess768", {"hidden": 64}), (MIRRORED, {"hidden": 37, "scale": 361.5}), (UNMIRRORED, {"buckets": 3, "qa": 181})],
)
def test_incremental_scores_equal_fresh_ones(tmp_path, features, options):
    path = random_network(tmp_path / "network.bin", features, **options)
    rows = rows_for(*(entry.fen for chess960 in (False, True) for entry in random_games(6, seed=2, chess960=chess960)))
    weights, scores = load_weights(path), np.empty(len(rows), np.int64)
    _incremental_scores(weights, rows, np.empty((2 * len(rows), len(weights.feature_bias)), np.int32), scores)
    assert len(set(scores)) > 100
    assert scores.tolist() == load_network(path).evaluate(dp.Positions(rows)).tolist()


def negamax(board, network, height=0):
    """Depth 1 and quiescence as the manual states them, with no pruning and with fresh scores."""
    if board.is_checkmate():
        return height - 32000
    if board.is_insufficient_material():
        return 0
    best, moves = -32001, list(board.legal_moves)
    if height and not board.is_check():
        best = int(network.evaluate(dp.Positions.from_fens([board.fen()]))[0])
        moves = [move for move in moves if board.is_capture(move) or move.promotion]
        if height >= 5:
            moves = [move for move in moves if move.to_square == board.peek().to_square or move.promotion]
    for move in moves:
        board.push(move)
        best = max(best, -negamax(board, network, height + 1))
        board.pop()
    return best


@pytest.mark.parametrize(
    "fen",
    [
        "4k2r/6p1/3n4/4p3/3P4/5N2/8/R3K3 w Qk - 0 1",
        "8/1P3k2/2n5/3pP3/8/8/3K4/8 w - d6 0 1",
        "3r2k1/8/2b5/3n4/8/1B2N3/8/3R2K1 b - - 0 1",
    ],
)
def test_the_first_depth_gives_the_score_of_a_plain_negamax(tmp_path, fen):
    path = random_network(tmp_path / "network.bin", MIRRORED)
    game = play_game(load_weights(path), load_weights(path), Opening(rows_for(fen), 0, 0), 1)
    assert dp.Positions(game.rows).score[0] == negamax(chess.Board(fen), load_network(path))


@pytest.mark.parametrize(
    "fen",
    [
        "r5rk/5p1p/5R2/4B3/8/8/7P/7K w - - 0 1",
        "2r3k1/p4p2/3Rp2p/1p2P1pK/8/1P4P1/P3Q2P/1q6 b - - 0 1",
        "r1b1kb1r/pppp1ppp/5q2/4n3/3KP3/2N3PN/PPP4P/R1BQ1B1R b kq - 0 1",
        "4k3/8/4K3/4R3/8/8/8/8 w - - 0 1",  # Two quiet moves come first.
    ],
)
def test_mates_in_three_are_found_and_played_out(tmp_path, fen):
    weights = load_weights(material_network(tmp_path / "network.bin"))
    positions = dp.Positions(play_game(weights, weights, Opening(rows_for(fen), 0, 0), 500_000).rows)
    board = chess.Board(fen)
    for move in positions.moves():
        board.push_uci(move)
    assert board.is_checkmate()
    assert positions.score.tolist() == [31995, -31996, 31997, -31998, 31999]


def test_no_move_takes_more_than_its_nodes_and_few_take_less(tmp_path):
    weights = load_weights(material_network(tmp_path / "network.bin"))
    game = play_game(weights, weights, Opening(rows_for(chess.STARTING_FEN), 0, 0), 3000)
    assert 0.8 < game.nodes / (3000 * len(game.rows)) <= 1
