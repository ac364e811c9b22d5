"""A row's position and move, for a message. They use no kernel, so a worker that meets damage need compile nothing."""

from datapipe.board.moves import CASTLING, EN_PASSANT, PROMOTION
from datapipe.board.record import BLACK, KNIGHT, Rows, fields


def fen_at(rows: Rows, row: int) -> str:
    import chess  # Importing python-chess takes a while.

    named, board = fields(rows)[row], chess.Board(None, chess960=True)
    planes = [int(named[plane]) for plane in ("low", "middle", "high", "black")]
    for square in chess.SQUARES:
        low, middle, high, is_black = (plane >> square & 1 for plane in planes)
        if piece_type := low | middle << 1 | high << 2:
            board.set_piece_at(square, chess.Piece(piece_type, not is_black))
    board.turn = int(named["flags"]) & 1 != BLACK
    board.castling_rights = int(named["castling"]) & 0xFF | int(named["castling"]) >> 8 << 56
    if file_bit := int(named["en_passant"]):
        board.ep_square = chess.square(chess.lsb(file_bit), 5 if board.turn else 2)
    board.halfmove_clock, board.fullmove_number = int(named["clock"]), int(named["ply"]) // 2 + 1
    return board.fen()


def move_and_fen(rows: Rows, row: int) -> str:
    """The move as it is stored, which need not be one that can be played: `e1h1 (castling) in FEN`."""
    move = int(fields(rows)[row]["move"])
    squares = "".join(f"{'abcdefgh'[square & 7]}{(square >> 3 & 7) + 1}" for square in (move, move >> 6))
    promoted = " pnbrq"[KNIGHT + (move >> 12 & 3)]
    kind = {PROMOTION: promoted, CASTLING: " (castling)", EN_PASSANT: " (en passant)"}.get(move >> 14, "")
    return f"{squares}{kind} in {fen_at(rows, row)}"
