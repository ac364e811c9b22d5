"""PGN from Lichess, cutechess and fastchess. Read only."""

from datapipe.formats.base import PADDING, Cutter
from datapipe.formats.cutting import GameCutter
from datapipe.formats.source import Source
from datapipe.formats.text.pgn_games import transcribe
from datapipe.formats.text.pgn_syntax import next_game
from datapipe.formats.text.replay import TranscribedFormat
from datapipe.formats.text.transcript import MAX_RECORD
from datapipe.jit.arena import Arena
from datapipe.jit.compile import ByteArray


class Pgn(TranscribedFormat):
    piece_bytes = 1 << 16  # A stream that stops waits for the pieces in hand, and python-chess is slow.

    def align(self, data: ByteArray, offset: int) -> int:
        return next_game(data[:-PADDING].tobytes())

    def cutter(self, source: Source, arena: Arena) -> Cutter:
        return GameCutter(self, source, arena, reach=4 * MAX_RECORD)


FORMAT = Pgn(transcribe)
