"""Scoring positions with a UCI engine, which is started again if it dies or hangs."""

import concurrent.futures
import contextlib
import logging
import os
import shutil
import threading
from collections.abc import Iterator
from typing import Any

import chess
import chess.engine
import numpy as np
from xxhash import xxh3_64_hexdigest

from datapipe import chess_version  # noqa: F401  # It refuses an old python-chess.
from datapipe.board.positions import Positions
from datapipe.board.record import NO_SCORE, Rows, empty_rows
from datapipe.errors import RunError
from datapipe.files.identity import file_identity
from datapipe.formats.scale import LOWEST_MATE
from datapipe.jobs.relabel.options import UciSearch
from datapipe.jobs.relabel.scorer import MATE, Scored

_TRIES = 3
_MOST_FAILURES = 16  # When so many positions fail in a row, the fault is not theirs.
_MOST_QUOTED = 200  # Characters of an engine's standard error.
_SWITCH_VALUES = {
    **dict.fromkeys(("true", "1", "on", "yes"), True),
    **dict.fromkeys(("false", "0", "off", "no"), False),
}

# Where a program has set up no logging, Python would print what python-chess logs of an engine's output.
logging.getLogger("chess.engine").addHandler(logging.NullHandler())


class _Failure(Exception):
    """The engine gave no answer. The message completes "the engine ..."."""


def _as_number(score: chess.engine.Score) -> int:
    """Centipawns, or 32000 less the plies to mate. UCI counts a mate in moves."""
    moves = score.mate()
    if moves is None:
        return max(1 - LOWEST_MATE, min(score.score(mate_score=0), LOWEST_MATE - 1))
    return max(MATE - (2 * moves - 1), LOWEST_MATE) if moves > 0 else -max(MATE + 2 * moves, LOWEST_MATE)


def _configuration(process: chess.engine.SimpleEngine, given: dict[str, str]) -> dict[str, chess.engine.ConfigValue]:
    """The options to set. python-chess takes any text but "false" for true, so it gets switches as booleans."""
    known = process.options
    defaults = {name: value for name, value in (("Threads", 1), ("UCI_AnalyseMode", True)) if name in known}
    chosen: dict[str, chess.engine.ConfigValue] = {}
    for name, text in given.items():
        is_switch = name in known and known[name].type == "check"
        if is_switch and text.lower() not in _SWITCH_VALUES:
            raise chess.engine.EngineError(f"its option {name} must be true or false, not {text!r}")
        chosen[known[name].name if name in known else name] = _SWITCH_VALUES[text.lower()] if is_switch else text
    return defaults | chosen


class UciScorer:
    """One engine process. With `pass_over`, a position on which it keeps failing gets no score, and is no error."""

    ROWS_A_TASK = 16  # A task is saved when it ends, and a deep search takes seconds.

    def __init__(self, search: UciSearch, pass_over: bool = False) -> None:
        self._search, self._pass_over = search, pass_over
        self._process: chess.engine.SimpleEngine | None = None
        self._closed = False
        self._restarts = self._failures_in_a_row = 0
        self._complaint = ""  # The last line that the running engine wrote to standard error.
        Positions(empty_rows(0)).fens()  # Compiles the kernel that writes FENs before any worker thread needs it.

    def settings(self) -> dict[str, Any]:
        """In the identity, the program and any file that an option names count by their content, so they may move."""
        search, process = self._search, self._running()
        parts = [file_identity(shutil.which(search.path) or search.path), search.nodes, search.depth]
        for name, value in sorted(_configuration(process, search.options).items()):
            is_read = isinstance(value, str) and os.path.isfile(value) and "log" not in name.lower()
            parts += [name, file_identity(str(value)) if is_read else str(value)]
        return {
            "engine": process.id.get("name", search.path),
            "nodes": search.nodes,
            "depth": search.depth,
            "options": search.options,
            "identity": xxh3_64_hexdigest(repr(parts).encode()),
        }

    def score(self, rows: Rows) -> Scored:
        self._restarts, scores = 0, np.full(len(rows), NO_SCORE, np.int16)
        for row, board in enumerate(Positions(rows.copy()).boards()):  # Kernels take no read-only rows.
            try:
                scores[row], self._failures_in_a_row = self._score_board(board), 0
            except _Failure as failure:
                self._failures_in_a_row += 1
                if not self._pass_over or self._failures_in_a_row >= _MOST_FAILURES:
                    raise RunError(
                        f"{self._search.path}: the engine failed {_TRIES} times on {board.fen()}; it {failure}"
                    ) from None
        return Scored(scores, self._restarts)

    def close(self) -> None:
        """Any thread may call this. A search that is under way then fails."""
        self._closed = True
        self._stop()

    def _score_board(self, board: chess.Board) -> int:
        if not any(board.legal_moves):  # Many engines crash when they are asked to move in such a position.
            return -MATE if board.is_check() else 0
        for _ in range(_TRIES - 1):
            with contextlib.suppress(_Failure):
                return self._analyse(board)
            self._restarts += 1
        return self._analyse(board)

    def _analyse(self, board: chess.Board) -> int:
        process, limit = self._running(), chess.engine.Limit(nodes=self._search.nodes, depth=self._search.depth)
        with self._watched(process):
            # A new game clears the engine's tables, so that earlier positions leave no trace in this one's score.
            # Only `play` raises for an illegal best move; `analyse` would wait for ever.
            info = process.play(board, limit, game=object(), info=chess.engine.INFO_SCORE).info
            if "score" not in info:
                raise chess.engine.EngineError("its search gave no score")
        return _as_number(info["score"].relative)

    @contextlib.contextmanager
    def _watched(self, process: chess.engine.SimpleEngine) -> Iterator[None]:
        """python-chess waits for ever for a search that is limited by nodes or depth, so a timer ends the process."""
        hung = threading.Event()

        def give_up() -> None:
            hung.set()
            process.close()

        timer = threading.Timer(self._search.timeout, give_up)
        timer.start()
        try:
            yield
        except (chess.engine.EngineError, concurrent.futures.CancelledError) as error:
            self._stop()
            if hung.is_set():
                raise _Failure(f"did not answer in {self._search.timeout:g} seconds; see --timeout") from None
            died = isinstance(error, chess.engine.EngineTerminatedError | concurrent.futures.CancelledError)
            if error.args and isinstance(error.args[0], ValueError):
                raise _Failure(f"gave an illegal bestmove ({error})") from None
            raise _Failure(f"died{self._last_words()}" if died else f"went wrong: {error}") from None
        finally:
            timer.cancel()

    def _running(self) -> chess.engine.SimpleEngine:
        process = self._process
        if process is None and not self._closed:
            process = self._process = self._start()
        if process is None or self._closed:  # It may have been closed during the start.
            self._stop()
            raise RunError(f"{self._search.path}: the engine has been stopped")
        return process

    def _start(self) -> chess.engine.SimpleEngine:
        search, scorer, self._complaint = self._search, self, ""

        class Protocol(chess.engine.UciProtocol):
            def error_line_received(self, line: str) -> None:
                scorer._complaint = line.strip() or scorer._complaint

        try:
            with contextlib.ExitStack() as cleanup:
                # In a process group of its own, the engine does not get the terminal's Ctrl-C and seem to have died.
                process = chess.engine.SimpleEngine.popen(Protocol, search.path, timeout=search.timeout, setpgrp=True)
                cleanup.callback(process.close)
                process.configure(_configuration(process, search.options))
                cleanup.pop_all()
                return process
        except TimeoutError:
            cause = f"it did not answer as a UCI engine in {search.timeout:g} seconds"
        except chess.engine.EngineTerminatedError:
            cause = f"it ended without answering as a UCI engine{self._last_words()}"
        except OSError as error:
            cause = error.strerror or str(error)
        except chess.engine.EngineError as error:
            cause = str(error)
        raise RunError(f"{search.path}: cannot start the engine: {cause}")

    def _last_words(self) -> str:
        """The end of a message. Quoting the engine's text also escapes whatever a terminal would act on."""
        return f", after writing {self._complaint[:_MOST_QUOTED]!r}" if self._complaint else ""

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.close()
