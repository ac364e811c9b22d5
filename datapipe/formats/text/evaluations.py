"""Transcribing Lichess's evaluations: a JSON object on each line."""

import json
import re
from typing import Any

from datapipe.formats.text.transcript import MAX_RECORD, BadRecord, Transcript, mate_in_moves, spell

_LINE = re.compile(rb"[^\r\n]+")
_UCI = re.compile(r"[a-h][1-8][a-h][1-8][nbrq]?|0000", re.IGNORECASE | re.ASCII)
_LONGEST_MATE = 499  # In moves: scores from 31,000 up are mates.


def _whole(value: Any) -> int:
    """Data frames write 12 as 12.0."""
    if not (type(value) is int or (type(value) is float and value.is_integer())):
        raise TypeError
    return int(value)


def _score(line: dict[str, Any], sign: int) -> int:
    if line.get("mate") is None:
        return sign * _whole(line["cp"])
    if abs(_whole(line["mate"])) > _LONGEST_MATE:
        raise TypeError
    return mate_in_moves(sign * _whole(line["mate"]))


def _transcribe_line(text: str) -> str:
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        raise BadRecord("the line is not a whole JSON object", text) from None
    try:
        fen, searches = record["fen"], [search for search in record["evals"] if search["pvs"]]
        sign = -1 if fen.lower().split()[1:2] == ["b"] else 1
        if not searches:
            return spell(fen, None, [("0000", None)])
        best = max(searches, key=lambda search: _whole(search["depth"]))["pvs"][0]
        move, score = (best.get("line", "").split() or ["0000"])[0], _score(best, sign)
    except (LookupError, TypeError, AttributeError):
        cause = "expected a Lichess evaluation: fen, and evals with a depth and pvs, each with a line and cp or mate"
        raise BadRecord(cause, text) from None
    if not _UCI.fullmatch(move):
        raise BadRecord("the move must be in UCI", move)
    return spell(fen, None, [(move, score)])


def transcribe(data: bytes) -> list[Transcript]:
    transcripts = []
    for line in _LINE.finditer(data):
        text = line[0].decode(errors="replace").strip("\ufeff\x1a\xa0 \t\f\v")
        try:
            if len(line[0]) > MAX_RECORD:
                raise BadRecord(f"the line is past the limit of {MAX_RECORD >> 10} KiB", text)
            if text and not text.startswith(("#", "//", ";", "%")):
                transcripts.append(Transcript(*line.span(), _transcribe_line(text)))
        except BadRecord as bad:
            transcripts.append(Transcript(*line.span(), bad.text, bad.cause))
    return transcripts
