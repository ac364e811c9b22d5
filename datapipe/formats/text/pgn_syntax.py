"""Where PGN's games begin and end, and whether they are all PGN.

python-chess passes over what it does not know, so it would read a garbled `Xf3` as a pawn's move, and it ends a game at
any blank line. So it is given only games that these patterns accept, with their moves on one line.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from datapipe.formats.text.transcript import MAX_RECORD, BadRecord

_SPACE = rb"(?:[\s\x1a]|\xef\xbb\xbf|\xc2\xa0)"
_INDENT = rb"(?:[ \t\x1a]|\xef\xbb\xbf|\xc2\xa0)*+"
_REMARK = rb"(?:;|(?<![^\r\n])" + _INDENT + rb"(?:[%#]|//))[^\r\n]*+"
_GAP = rb"(?:" + _REMARK + rb"|" + _SPACE + rb")*+"
_TAG_START = rb'\[[ \t]*+[\w+#=:-]++[ \t\xc2\xa0]*+"'
_SAN = rb"(?:[NBRQK]?[a-h]?[1-8]?[-x]?[a-h][1-8](?:=?[NBRQnbrq])?|O-O(?:-O)?|0-0(?:-0)?|Z0)(?!\w)#?"
_RESULT = rb"1-0|0-1|1/2-1/2|\*"
_TOKEN = rb"\{[^}]*+\}|" + _SAN + rb"|\d++(?![-/])|\$\d++|e\.p\.|[-.()!?+=]"

# `cat` leaves it straight after a result, when a file has no last newline.
_FIRST_TAG = re.compile(rb"([\r\n*]|-0|-1|/2)" + _INDENT + rb"(?=" + _TAG_START + rb")")
_TAGS = re.compile(_GAP + rb"(?:" + _TAG_START + rb"[^\r\n]*+" + _GAP + rb")*+")
_TAG_LINE = re.compile(_REMARK + rb"|(" + _TAG_START + rb"[^\r\n]*+)")
_TAG = re.compile(r'\s*+\[\s*+([\w+#=:-]++)\s*+"(.*?)"\s*+\]')
_MOVES = re.compile(rb"((?:" + _GAP + rb"(?:" + _TOKEN + rb"))*+)" + _GAP + rb"(" + _RESULT + rb")?")
_UNSPOKEN = re.compile(rb"(\{[^}]*+\})|" + _REMARK)
_FIRST_MOVE = re.compile(r"(?:\{[^}]*+\}|\s)*+(?:1\b|$)")
_ONLY_GAP = re.compile(_GAP)
_LINE_END = re.compile(rb"[\r\n]")


class Game(NamedTuple):
    tags: dict[str, str]  # Their names are in lower case.
    moves: str
    ending: str  # The result after the moves, or nothing.


def next_game(data: bytes) -> int:
    """Where the tags of a game begin, in bytes from anywhere in a file; or -1."""
    line_end = _LINE_END.search(data)
    start = _after_moves(data, line_end.end()) if line_end else len(data)
    return start if start < len(data) else -1


def _after_moves(data: bytes, start: int) -> int:
    """The first line of tags after any that stand at `start`, or the end."""
    tag = _FIRST_TAG.search(data, _match(_TAGS, data, start, len(data)).end())
    return tag.end(1) if tag else len(data)


def _match(pattern: re.Pattern[bytes], data: bytes, start: int, end: int) -> re.Match[bytes]:
    found = pattern.match(data, start, end)
    assert found  # These patterns match the empty string too.
    return found


def _text(data: bytes) -> str:
    return data.decode(errors="replace").replace("\ufeff", "").replace("\x1a", "")


def _read_tags(data: bytes) -> dict[str, str]:
    tags: dict[str, str] = {}
    for line in map(_text, filter(None, _TAG_LINE.findall(data))):
        at = 0
        while tag := _TAG.match(line, at):
            name, at = tag[1].lower(), tag.end()
            if name in tags and name in ("event", "fen", "result"):
                raise BadRecord("a game has tags but no moves or result, or has a tag twice", tag[0])
            tags[name] = tag[2].strip()
        if line[at:].strip()[:1] not in ("", ";"):
            raise BadRecord('a line of tags must hold only [Name "value"]', line)
    return tags


def _read_game(data: bytes, start: int, limit: int) -> tuple[Game, int]:
    moves_start = _match(_TAGS, data, start, limit).end()
    moves = _match(_MOVES, data, moves_start, limit)
    if not moves[2] and moves.end() < limit:
        word = _text(data[moves.end() : moves.end() + 200].splitlines()[0])
        raise BadRecord("a comment is never closed" if word[:1] == "{" else "expected a move of PGN", word)
    tags = _read_tags(data[start:moves_start])
    line = " ".join(_text(_UNSPOKEN.sub(rb"\1 ", moves[1])).split())
    if not tags and not _FIRST_MOVE.match(line):
        raise BadRecord("a game without tags must start at move 1", line)
    return Game(tags, line, _text(moves[2] or b"")), moves.end()


def split_games(data: bytes) -> Iterator[tuple[int, int, Game | BadRecord]]:
    """Each game with its start and end. Damage reaches as far as the next game's tags."""
    start = limit = 0
    while start < len(data):
        if start >= limit:
            limit = _after_moves(data, start)
        start = _match(_ONLY_GAP, data, start, limit).end()
        if start == limit:
            continue
        game: Game | BadRecord
        try:
            if limit - start > MAX_RECORD:
                raise BadRecord(
                    f"no tags begin a game within the limit of {MAX_RECORD >> 10} KiB", _text(data[start:limit])
                )
            game, end = _read_game(data, start, limit)
        except BadRecord as bad:
            game, end = bad, limit
        yield start, end, game
        start = end
