"""Transcribing PGN with python-chess: each move of a main line, with the score that Lichess or an engine gave."""

import io
import re

import chess
import chess.pgn

from datapipe.formats.text.pgn_syntax import Game, split_games
from datapipe.formats.text.transcript import MATE, BadRecord, Transcript, mate_in_moves, spell

_RESULTS = {"1-0": 1, "1/2-1/2": 0, "0-1": -1, "*": None, "?": None, "": None}
_STANDARD = {"", "normal", "standard", "classical", "chess", "from position", "fromposition"}
_EVAL = re.compile(r"\[%eval\s+(?:#([+-]?\d{1,2})(?:,\d+)?|([+-]?(?:\d{0,9}\.\d{1,9}|\d{1,9}(?!,)))(?:,\d+)?)\s*\]")
_ENGINE = re.compile(r"\s*(?:([+-]?)M(\d{1,3})|([+-]?\d{1,9}[.,]\d{1,9}))/\d")


def _centipawns(pawns: str) -> int:
    return round(100 * float(pawns.replace(",", ".")))


class _MainLine(chess.pgn.BaseVisitor["_MainLine"]):
    def __init__(self) -> None:
        self.moves: list[str] = []
        self.scores: dict[int, int] = {}  # By the index of the move that is played from the position.
        self.first_sign, self.variations, self._san = 1, 0, ""

    def visit_board(self, board: chess.Board) -> None:
        if not self.moves:
            self.first_sign = 1 if board.turn == chess.WHITE else -1

    def begin_parse_san(self, board: chess.Board, san: str) -> None:
        self._san = f"{board.fullmove_number}{'.' if board.turn == chess.WHITE else '...'} {san}"

    def visit_move(self, board: chess.Board, move: chess.Move) -> None:
        if not move:
            raise BadRecord("the main line has a null move", self._san)
        self.moves.append(move.uci())

    def visit_comment(self, comment: str | list[str]) -> None:
        played, comment = len(self.moves), comment if isinstance(comment, str) else " ".join(comment)
        if found := _EVAL.search(comment):
            sign = -self.first_sign if played % 2 else self.first_sign
            score = mate_in_moves(sign * int(found[1])) if found[1] else sign * _centipawns(found[2])
            self.scores[played] = score
        elif "[%eval" in comment:
            raise BadRecord("%eval must be in pawns, as 0.17, or a mate, as #3", comment)
        if found := _ENGINE.match(comment):
            sign = -1 if found[1] == "-" else 1
            self.scores[played - 1] = _centipawns(found[3]) if found[3] else sign * (MATE - int(found[2]))

    def begin_variation(self) -> chess.pgn.SkipType:
        self.variations += 1
        return chess.pgn.SKIP

    def end_variation(self) -> None:
        self.variations -= 1

    def handle_error(self, error: Exception) -> None:
        raise BadRecord("illegal or ambiguous move", self._san) if self._san else error

    def result(self) -> "_MainLine":
        return self


def _white_result(game: Game) -> int | None:
    tag = game.tags.get("result", "")
    if tag not in _RESULTS:
        raise BadRecord("the Result tag must be 1-0, 1/2-1/2, 0-1 or *", tag)
    results = {_RESULTS[tag], _RESULTS[game.ending]} - {None}
    if not game.ending and (results or (game.tags and not game.moves)):
        raise BadRecord("truncated: the moves do not end in a result", game.moves[-60:])
    if len(results) > 1:
        raise BadRecord(f"the Result tag is {tag}, but the moves end in another", game.ending)
    return results.pop() if results else None


def _transcribe_game(game: Game) -> str:
    variant, fen = game.tags.get("variant", ""), game.tags.get("fen") or chess.STARTING_FEN
    chess960 = chess.pgn.Headers(Variant=variant).is_chess960()
    if not chess960 and variant.lower() not in _STANDARD:
        raise BadRecord("only standard chess and Chess960 can be read, not the variant", variant)
    result, fen = _white_result(game), " ".join(fen.split())
    tags = f'[Variant "{"Chess960" if chess960 else "Standard"}"]\n[FEN "{fen}"]\n\n'
    try:
        chess.Board(fen)
    except ValueError:
        raise BadRecord("the FEN tag is not a FEN", fen) from None
    line = chess.pgn.read_game(io.StringIO(tags + game.moves), Visitor=_MainLine)
    assert line
    if line.variations:
        raise BadRecord("a variation is never closed", game.moves[-60:])
    plies = ((move, line.scores.get(index)) for index, move in enumerate(line.moves))
    return spell(fen, result and result * line.first_sign, plies)


def transcribe(data: bytes) -> list[Transcript]:
    transcripts = []
    for start, end, game in split_games(data):
        try:
            if isinstance(game, BadRecord):
                raise game
            transcripts.append(Transcript(start, end, _transcribe_game(game)))
        except BadRecord as bad:
            transcripts.append(Transcript(start, end, bad.text, f"in the game that starts here: {bad.cause}"))
    return transcripts
