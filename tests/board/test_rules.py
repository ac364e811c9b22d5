"""The board's kernels against python-chess."""

import itertools

import chess
import numpy as np
import pytest

import datapipe as dp
from datapipe.board.attacks import is_attacked
from datapipe.board.legality import is_legal, is_pseudo_legal, play
from datapipe.board.moves import CASTLING, EN_PASSANT, PLAIN, PROMOTION, is_capture, next_clock
from datapipe.board.positions import rows_of
from datapipe.board.record import HAS_PLY, NO_SCORE, Label, empty_rows, load_board, load_label, store_row
from datapipe.jit.compile import kernel
from tests.games import AWKWARD_FENS, board_of, random_games


@kernel
def _attack_maps(rows, maps):
    for row in range(len(rows)):
        for square in range(64):
            for colour in range(2):
                maps[row, square, colour] = is_attacked(load_board(rows, row), square, colour)


@kernel
def _judge_every_code(rows, verdicts):
    for code in range(1 << 16):
        verdicts[code] = is_pseudo_legal(load_board(rows, 0), code) + 2 * is_legal(load_board(rows, 0), code)


@kernel
def _play_each(rows, codes, after, captures):
    board, label = load_board(rows, 0), load_label(rows, 0)
    for row in range(len(codes)):
        clock, captures[row] = next_clock(board, codes[row], label.clock), is_capture(board, codes[row])
        store_row(after, row, play(board, codes[row]), Label(NO_SCORE, 0, label.ply + 1, clock, 0, HAS_PLY, 0))


def code_of(board, move):
    kind = CASTLING if board.is_castling(move) else EN_PASSANT if board.is_en_passant(move) else PLAIN
    promotion = PROMOTION << 14 | (move.promotion - chess.KNIGHT) << 12 if move.promotion else 0
    return move.from_square | move.to_square << 6 | kind << 14 | promotion


def rows_for(board):
    return rows_of(dp.Positions.from_fens([board.fen()]))


@pytest.fixture(scope="module")
def boards():
    """All with `chess960` set, so that castling goes to the rook as ours does."""
    entries = random_games(12, seed=3) + random_games(25, seed=3, chess960=True)
    boards = [chess.Board(entry.fen, chess960=True) for entry in entries]
    rare = [board for board in boards if board.ep_square or any(board.generate_castling_moves())]
    assert len(rare) > 50
    return [*(chess.Board(fen, chess960=True) for fen in AWKWARD_FENS), *rare[::2], *boards[::15]]


def test_attacked_squares_are_those_of_python_chess(boards):
    maps = np.empty((len(boards), 64, 2), np.bool_)
    _attack_maps(rows_of(dp.Positions.from_fens(board.fen() for board in boards)), maps)
    expected = [
        [[board.is_attacked_by(colour, square) for colour in (chess.WHITE, chess.BLACK)] for square in chess.SQUARES]
        for board in boards
    ]
    assert maps.tolist() == expected


def test_of_all_sixteen_bit_codes_exactly_the_legal_moves_are_legal(boards):
    verdicts = np.empty(1 << 16, np.int64)
    for board in boards:
        _judge_every_code(rows_for(board), verdicts)
        legal = {code_of(board, move) for move in board.legal_moves}
        assert set(np.flatnonzero(verdicts & 2).tolist()) == legal, board.fen()
        ordinary = [move for move in board.pseudo_legal_moves if not board.is_castling(move)]
        ordinary = [move for move in ordinary if board.is_legal(move) or not board.is_en_passant(move)]
        found = {code for code in np.flatnonzero(verdicts & 1).tolist() if code >> 14 != CASTLING}
        pinned_captures = {code for code in found if code >> 14 == EN_PASSANT} - legal
        assert found - pinned_captures == {code_of(board, move) for move in ordinary}, board.fen()


def test_every_legal_move_leads_to_the_position_of_python_chess(boards):
    for board in boards:
        moves, expected = list(board.legal_moves), []
        for move in moves:
            board.push(move)
            expected.append(board.fen())
            board.pop()
        after, captures = empty_rows(len(moves)), np.empty(len(moves), np.int64)
        _play_each(rows_for(board), np.array([code_of(board, move) for move in moves], np.int64), after, captures)
        assert dp.Positions(after).fens() == expected
        assert captures.tolist() == [board.color_at(move.to_square) == (not board.turn) for move in moves]


def test_a_random_board_is_refused_exactly_when_it_is_impossible():
    chance, verdicts = np.random.default_rng(5), []
    for _ in range(1500):
        symbols = ["K", "k", *chance.choice(list("PPPPPPNBRQppppnbrqK"), chance.integers(0, 7) ** 2 // 2 * 2)]
        board = chess.Board(None)
        board.turn = bool(chance.integers(2))
        board.set_piece_map(
            dict(zip(chance.permutation(64).tolist(), map(chess.Piece.from_symbol, symbols), strict=False))
        )
        sides = [(board.occupied_co[colour], board.occupied_co[colour] & board.kings) for colour in chess.COLORS]
        counted = all(own.bit_count() <= 16 and (own & board.pawns).bit_count() <= 8 for own, _ in sides)
        kings = all(king.bit_count() == 1 for _, king in sides)
        verdicts.append(counted and kings and not board.pawns & chess.BB_BACKRANKS and not board.was_into_check())
        if verdicts[-1]:
            assert dp.Positions.from_fens([board.fen()]).fens() == [board.fen()]
        else:
            with pytest.raises(dp.DataError, match="impossible position"):
                dp.Positions.from_fens([board.fen()])
    assert 300 < sum(verdicts) < 1200


def test_an_en_passant_square_is_kept_only_when_the_capture_is_legal():
    fens = [
        " ".join([*fen.split()[:3], file + ("6" if " w " in fen else "3"), "0", "1"])
        for fen, file in itertools.product(AWKWARD_FENS, "abcdefgh")
    ]
    boards = [board_of(fen) for fen in fens]
    for board in boards:
        if board.status() & chess.STATUS_INVALID_EP_SQUARE:
            board.ep_square = None
    assert sum(board.has_legal_en_passant() for board in boards) >= 3
    assert dp.Positions.from_fens(fens).fens() == [board.fen() for board in boards]
