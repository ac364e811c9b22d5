"""Correcting the results of games with Syzygy tablebases."""

import os
import struct
from pathlib import Path

import chess
import chess.syzygy
import numpy as np

from datapipe import chess_version  # noqa: F401  # It refuses an old python-chess.
from datapipe.board.positions import Positions
from datapipe.board.record import Rows, fields
from datapipe.errors import DataError
from datapipe.jit.compile import BoolArray, Float32Array
from datapipe.jobs.relabel.games import links

_FIFTY_MOVES = 100  # Plies.
_WON = 2  # In a WDL table. 1 is a win that the fifty-move rule spoils.


class Tablebases:
    """The tables of a folder, or of several that are joined as in PATH. It counts probes, and notes missing tables."""

    def __init__(self, folders: str) -> None:
        self._folders, self._prober = folders, chess.syzygy.Tablebase()
        self.files: list[Path] = []
        for folder in folders.split(os.pathsep):
            self._prober.add_directory(folder)
            self.files += [path for path in Path(folder).glob("*.rtb[wz]") if chess.syzygy.is_tablename(path.stem)]
        self._most_men = max((len(path.stem) - 1 for path in self.files if path.suffix == ".rtbw"), default=0)
        if not self._most_men:
            raise DataError(f"{folders}: holds no Syzygy table, such as KQvK.rtbw")
        self.probes = 0
        self.missing: set[str] = set()

    def close(self) -> None:
        self._prober.close()

    def results(self, rows: Rows, kept: BoolArray) -> Float32Array:
        """The results of the rows of whole games. Only those of the kept rows are sure to be corrected.

        A game's rows take the result of the first one that the tables hold, and those after that one take their own.
        """
        positions, (is_next, in_same_game) = Positions(rows), links(rows)
        game_starts, games = np.flatnonzero(~in_same_game), np.cumsum(~in_same_game) - 1
        results, side = positions.result, np.where(positions.white_to_move, 1, -1)
        may_be_held = (positions.piece_count <= self._most_men) & (fields(rows)["castling"] == 0)
        endings = np.flatnonzero(may_be_held & np.isin(games, games[kept]))

        decided_game = lost_row = -1
        for row, fen in zip(endings.tolist(), positions[endings].fens(), strict=True):
            if games[row] == decided_game and not kept[row]:
                continue
            # Whatever is played in a lost position, the next one is won, and needs no probe.
            result, is_certain = (1, True) if is_next[row] and lost_row == row - 1 else self._probe(fen)
            if result is None:
                continue
            results[row] = result
            if result == -1 and is_certain:
                lost_row = row
            if games[row] != decided_game:
                decided_game, earlier = games[row], slice(game_starts[games[row]], row)
                results[earlier] = result * side[row] * side[earlier]
        return results

    def _probe(self, fen: str) -> tuple[int | None, bool]:
        """The mover's result, or None if a table is missing, and whether the next position's may be inferred."""
        board = chess.Board(fen)
        if board.is_insufficient_material():
            return 0, True
        self.probes += 1
        try:
            if board.halfmove_clock == 0:  # WDL tables are quicker, but assume this clock.
                return int(self._prober.probe_wdl(board) / _WON), True
            distance = self._prober.probe_dtz(board)  # The plies until the clock starts again, or 0 in a draw.
        except chess.syzygy.MissingTableError as error:
            *_, kind, _, name = error.args[0].split()  # "did not find wdl table KvKR"
            self.missing.add(chess.syzygy.normalize_tablename(name) + (".rtbz" if kind == "dtz" else ".rtbw"))
            return None, False
        except (OSError, ValueError, IndexError, struct.error) as error:
            raise DataError(f"{self._folders}: cannot read a table that {fen} needs: {error}") from None
        spare_plies = _FIFTY_MOVES - board.halfmove_clock - abs(distance)
        if spare_plies < 0 and not board.is_checkmate():
            return 0, True
        return int(np.sign(distance)), spare_plies > 0  # A table may have rounded the distance down by a ply.
