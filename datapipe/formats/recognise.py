"""Telling a file's format from its first bytes.

This only advises, once reading has failed: no file is ever read as anything but what its suffix or `format` says.
It uses no kernel, so any thread may call it.
"""

import re
import struct
from collections import Counter
from collections.abc import Callable

HEAD_BYTES = 1 << 16
"""So much of a file's start is enough."""

_MAGIC = {b"BINP": "binpack", b"PAR1": "parquet"}
_COMPRESSED = (
    (b"\x28\xb5\x2f\xfd", ".zst"),
    (b"\x1f\x8b\x08", ".gz"),
    (b"BZh", ".bz2"),
    (b"\xfd7zXZ", ".xz"),
    (b"PK\3\4", ".zip"),
)
_SHARED_READERS = ({"fen", "epd"}, {"csv", "tsv"})
_TITLES = {
    "binpack": "a binpack",
    "bin": "Stockfish's .bin",
    "plain": "Stockfish's .plain",
    "fen": "FEN lines",
    "epd": "EPD",
    "bullet": "bulletformat",
    "marlin": "marlinformat",
    "viri": "viriformat",
    "jsonl": "JSON lines",
    "pgn": "PGN",
    "csv": "CSV",
    "tsv": "TSV",
    "parquet": "Parquet",
}
_POLYGLOT = "the file is a Polyglot opening book, which holds hashes of positions and no boards, so it cannot be read"
_SAMPLE = 64  # Records or lines.

_OWN_KING, _OTHER_KING, _SECOND_COLOUR = 5, 13, 8
_FEN = r"\w{1,8}(?:/\w{1,8}){7} +[wb](?: +[-A-Za-z]{1,4} +[-a-h][36]?(?: +\d+){0,2})?"
_LINES = {
    "plain": re.compile(rf"fen\s+{_FEN}$|(?:move|score|ply|result)\s+\S+$|e$", re.IGNORECASE),
    "jsonl": re.compile(r'\{\s*"'),
    "pgn": re.compile(r'\[\s*\w+\s+"|\d+\.+ ?[a-hKQRBNO]|[a-hKQRBNO][-\w=+#]{1,6} \{'),
    "csv": re.compile(rf'(?:.*,)?"?{_FEN}"?,|.*,"?{_FEN}"?$'),
    "epd": re.compile(rf"{_FEN} +[a-z]\w+ .*;"),
    "fen": re.compile(rf"{_FEN}(?:$| |\||;\s*\[)"),
}
_HEADER = re.compile(r'(?:.*[,;\t|])?[" ]*fen[" ]*(?:[,;\t|].*)?', re.IGNORECASE)


def _pieces(record: bytes) -> dict[int, int]:
    """The code on each square of a 32-byte record's piece list; nothing unless there is one king a side."""
    occupied, nibbles = int.from_bytes(record[:8], "little"), int.from_bytes(record[8:24], "little")
    squares = [square for square in range(64) if occupied >> square & 1]
    codes = [nibbles >> 4 * index & 15 for index in range(len(squares))]
    has_kings = codes.count(_OWN_KING) == codes.count(_OTHER_KING) == 1
    is_list = len(record) == 32 and len(codes) <= 32 and not {7, 15} & {*codes}
    return dict(zip(squares, codes, strict=True)) if is_list and has_kings else {}


def _is_bullet(record: bytes) -> bool:
    pieces = _pieces(record)
    if not pieces or record[26] > 2:
        return False
    return pieces.get(record[27]) == _OWN_KING and pieces.get(record[28] ^ 56) == _OTHER_KING


def _is_marlin(record: bytes) -> bool:
    return bool(_pieces(record)) and record[30] <= 2 and (record[24] & 0x7F) >> 3 in (0, 2, 5, 8)


def _is_bin(record: bytes) -> bool:
    """Whether there are two kings and 62 codes of squares, then only the counters, and a result."""
    bits = int.from_bytes(record[:32], "little")
    if len(record) < 40 or bits >> 1 & 63 == bits >> 7 & 63 or record[38] not in (0, 1, 255):
        return False
    bits >>= 13
    for _ in range(62):
        if bits & 1 and bits & 15 > 9:
            return False
        bits >>= 5 if bits & 1 else 1
    return not bits >> (34 if bits & 16 else 28)


def _is_viri(head: bytes) -> bool:
    """Whether a marlinformat record is followed by a move of its mover or none, and then by the end of a game."""
    if not _is_marlin(head[:32]):
        return False
    end = next((at for at in range(32, len(head), 4) if head[at : at + 4] == bytes(4)), None)
    if end is None or (len(head) >= end + 36 and not _is_marlin(head[end + 4 : end + 36])):
        return False
    moved = _pieces(head[:32]).get(head[32] & 63)
    return end == 32 or (moved is not None and bool(moved & _SECOND_COLOUR) == bool(head[24] & 0x80))


def _is_polyglot_move(move: int) -> bool:
    """Whether it goes along a line or by a knight's leap, and names at most a queen to promote to."""
    files, ranks = abs((move & 7) - (move >> 6 & 7)), abs((move >> 3 & 7) - (move >> 9 & 7))
    return move >> 12 <= 4 and files + ranks > 0 and (files * ranks in (0, 2) or files == ranks)


def _is_polyglot(head: bytes) -> bool:
    """Whether it has 16-byte entries of a hash and a move, in the order of the hashes. Hash 0 marks a header."""
    if len(head) % 16:
        return False
    entries = [(key, move) for key, move in struct.iter_unpack(">QH6x", head) if key][:_SAMPLE]
    keys = [key for key, _ in entries]
    return keys == sorted(keys) and 2 * sum(_is_polyglot_move(move) for _, move in entries) > len(entries)


def _mostly(is_record: Callable[[bytes], bool], size: int, head: bytes) -> bool:
    starts = range(0, len(head), size)[:_SAMPLE]
    return 2 * sum(is_record(head[at : at + size]) for at in starts) > len(starts)


def _text_format(head: bytes) -> str | None:
    """The format that the most lines show. A header that names a FEN column counts for every line below it."""
    lines = [line.strip()[:1000] for line in head.decode("utf-8-sig", "replace").splitlines() if line.strip()]
    votes = Counter[str]()
    for line in lines[:_SAMPLE]:
        if not votes and _HEADER.fullmatch(line) and not _LINES["plain"].match(line):
            return "tsv" if "\t" in line else "csv"
        votes.update([name for name, pattern in _LINES.items() if pattern.match(line)][:1])
    return votes.most_common(1)[0][0] if votes else None


def likely_format(head: bytes) -> str | None:
    """The name of the format that a file's first bytes show, after any decompression."""
    if head[:4] in _MAGIC:
        return _MAGIC[head[:4]]
    for name, is_record, size in (("bullet", _is_bullet, 32), ("marlin", _is_marlin, 32)):
        if _mostly(is_record, size, head):
            return name
    if _is_viri(head):
        return "viri"
    return "bin" if _mostly(_is_bin, 40, head) else _text_format(head)


def format_advice(head: bytes, read_as: str) -> str:
    """What to say of a file that could not be read as a format, if it has another; otherwise nothing."""
    name = likely_format(head)
    if name is None and read_as == "bin" and _is_polyglot(head):  # Such books are named .bin.
        return _POLYGLOT
    if name is None and (suffix := next((suffix for magic, suffix in _COMPRESSED if head.startswith(magic)), None)):
        return f'the file looks compressed, so read it with --from {read_as}{suffix} (format="{read_as}{suffix}")'
    if name is None or name == read_as or {name, read_as} in _SHARED_READERS:
        return ""
    return f'the file looks like {_TITLES[name]}, so read it with --from {name} (format="{name}")'


def advised(cause: str, advice: str) -> str:
    """A fault's cause with any `format_advice`. For a file that no format can read, the cause would only mislead."""
    return advice if advice == _POLYGLOT else f"{cause}; {advice}" if advice else cause
