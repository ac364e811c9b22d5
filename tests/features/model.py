"""The feature sets in plain Python. Each function takes an oriented board, on which the perspective is White's."""

import itertools

import chess

TARGETS = {
    chess.PAWN: [chess.KNIGHT, chess.ROOK],
    chess.KNIGHT: chess.PIECE_TYPES[:5],
    chess.BISHOP: chess.PIECE_TYPES[:4],
    chess.ROOK: chess.PIECE_TYPES[:4],
    chess.QUEEN: chess.PIECE_TYPES[:5],
}


def _reach(piece, square):
    if piece.piece_type == chess.PAWN and chess.square_rank(square) in (0, 7):
        return []
    board = chess.BaseBoard.empty()
    board.set_piece_at(square, piece)
    return list(board.attacks(square))


def _number_threats():
    """Every possible threat, listed in the order of its index."""
    threats = []
    for colour, kind in itertools.product((chess.WHITE, chess.BLACK), TARGETS):
        attacker = chess.Piece(kind, colour)
        lines = [(origin, destination) for origin in chess.SQUARES for destination in _reach(attacker, origin)]
        for target_colour, target in itertools.product((chess.WHITE, chess.BLACK), TARGETS[kind]):
            threats += [(attacker, chess.Piece(target, target_colour), *line) for line in lines]
    return {threat: index for index, threat in enumerate(threats)}


THREATS = _number_threats()


def chess768(board):
    return [384 * (not p.color) + 64 * (p.piece_type - 1) + square for square, p in board.piece_map().items()]


def half_ka(board):
    rank, file = divmod(board.king(chess.WHITE), 8)
    start = 768 * (4 * (7 - rank) + 7 - file)
    return [start + 64 * (2 * (p.piece_type - 1) + (not p.color)) + square for square, p in board.piece_map().items()]


def full_threats(board):
    pieces = board.piece_map()
    return [
        THREATS[threat]
        for origin, attacker in pieces.items()
        for destination in board.attacks(origin) & board.occupied
        if (threat := (attacker, pieces[destination], origin, destination)) in THREATS
        and (attacker.piece_type != pieces[destination].piece_type or origin > destination)
    ]


def pawn_pairs(board):
    ids = sorted(48 * (not colour) + at - 8 for colour in chess.COLORS for at in board.pieces(chess.PAWN, colour))
    return [high * (high - 1) // 2 + low for low, high in itertools.combinations(ids, 2) if abs(low % 8 - high % 8) < 2]


SETS = {  # The function, the inputs, the width, and the king's files that mirror the board.
    "Chess768": (chess768, 768, 32, ""),
    "HalfKAv2_hm": (half_ka, 24_576, 32, "abcd"),
    "Full_Threats": (full_threats, 59_808, 128, "efgh"),
    "PP_3Wide": (pawn_pairs, 4_560, 128, "efgh"),
}


def active(board, perspective, name):
    """The sorted indices of a set, or of joined sets."""
    own, indices, shift = board if perspective == chess.WHITE else board.mirror(), [], 0
    for part in name.split("+"):
        function, inputs, _, mirrored = SETS[part]
        mirrors = "abcdefgh"[own.king(chess.WHITE) % 8] in mirrored
        indices += [shift + index for index in function(own.transform(chess.flip_horizontal) if mirrors else own)]
        shift += inputs
    return sorted(indices)
