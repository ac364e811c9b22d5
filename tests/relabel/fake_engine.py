"""A UCI engine whose score is a checksum of the FEN, and which misbehaves as the files beside it say.

It logs a line for each search. In `faults`, a line "WHAT N" makes it die, hang, stay mute or cheat with an illegal move
at search number N of all the logs, and "WHAT FEN" does so whenever it is given that position. "kill-parent" kills the
worker that started it, once, and only if that worker descends from the test's process, whose number is in `test.pid`.
It writes colours to standard error, adds the number in `offset` to its scores, and keeps the options set in `options`.
"""

import os
import signal
import sys
import time
import zlib
from pathlib import Path


def centipawns(fen):
    return zlib.crc32(fen.encode()) % 1001 - 500


def searched(folder):
    return [line for log in folder.glob("*.log") for line in log.read_text().splitlines()]


def ancestors(process):
    while process > 1:
        status = Path(f"/proc/{process}/status").read_text()
        process = int(status.partition("PPid:")[2].split()[0])
        yield process


def search(folder, fen):
    with (folder / f"{os.getpid()}.log").open("a") as log:  # On Windows, appends by two processes can collide.
        log.write(f"{fen}\n")
    number = len(searched(folder))
    faults = dict(line.split(" ", 1)[::-1] for line in (folder / "faults").read_text().splitlines())
    fault = faults.get(str(number)) or faults.get(fen)
    if fault == "kill-parent":
        (folder / "faults").write_text("")
        worker = os.getppid()
        if int((folder / "test.pid").read_text()) in ancestors(worker):
            os.kill(worker, signal.SIGKILL)
    print("\x1b[31mthinking", file=sys.stderr, flush=True)
    if fault == "die":
        sys.exit(3)
    if fault == "hang":
        sys.stdin.read()
        time.sleep(1)
    if fault != "mute":
        print(f"info depth 1 score cp {centipawns(fen) + int((folder / 'offset').read_text())}")
    print("bestmove a1b8" if fault == "cheat" else "bestmove 0000", flush=True)


def main(folder):
    fen = ""
    while line := sys.stdin.readline().strip():
        if line == "uci":
            print("id name Fake\noption name Hash type spin default 1 min 1 max 8")
            print("option name Wild type check default true\noption name EvalFile type string default <empty>")
            print("uciok", flush=True)
        elif line.startswith("setoption"):
            with (folder / "options").open("a") as options:
                options.write(f"{line}\n")
        elif line == "isready":
            print("readyok", flush=True)
        elif line.startswith("position"):
            fen = line.removeprefix("position fen ")
        elif line.startswith("go"):
            search(folder, fen)


if __name__ == "__main__":
    main(Path(__file__).parent)
