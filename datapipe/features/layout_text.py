"""A layout of king buckets from text: bare numbers, or a table as pasted from C, C++, Rust or Python."""

import re

from datapipe.features.king_buckets import KingBuckets

MOST_BYTES = 1 << 20

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|(?://|#(?![ \t]*define))[^\n]*", re.DOTALL)  # Attributes go with `#` too.
_SIZE = re.compile(r"(?<=\w)(?: ?\[[\w */+:]*\])+|\[ *[A-Za-z]\w* *;[\w */+:]*\]")  # `name[8][8]`, `[usize; 32]`.
_REPEAT = re.compile(r"\[ *(\w+) *; *(32|64) *\]")  # Rust's `[0; 32]`.
_TEMPLATE = re.compile(r"<([^<>{}=;]*)>")  # C++'s `<int, 8, 8>`, or the table itself as a template's arguments.
_LEADING_NAMES = re.compile(r"(?:\s*[A-Za-z_][\w:]*\s*,)*")
_MOST_NESTED = 4
_FEWEST_NUMBERS = 8  # With fewer, a template's arguments are sizes.
_TOKEN = re.compile(r"[\w.+-]+|[^\s,;|\\]")
_NUMBER = re.compile(r"([+-]?[0-9]{1,18}|0x[0-9a-f]{1,16})(?:_?[ui](?:8|16|32|64|size)|[ul]{1,3})?", re.IGNORECASE)
_OPENING, _CLOSING = "[{(", "]})"


def _value(word: str) -> int | None:
    number = _NUMBER.fullmatch(word)
    return int(number[1], 16 if "x" in word.lower() else 10) if number else None


def _blanked(text: str) -> str:
    """It keeps the numbers of the later lines."""
    return " " + "\n" * text.count("\n")


def _template_as_table(template: re.Match[str]) -> str:
    """A template's arguments in braces if they are a table, without the names that come before it."""
    arguments = template[1]
    if arguments.count(",") < _FEWEST_NUMBERS:
        return _blanked(arguments)
    names = next(_LEADING_NAMES.finditer(arguments))[0]
    if "efgh" in names.lower():
        raise ValueError("the table is for kings on files e-h, and datapipe mirrors them onto files a-d")
    return f"{{{_blanked(names)}{arguments[len(names) :]}}}"


def parse_layout(text: str, mirrored: bool | None = None) -> KingBuckets:
    """The table is the one run of numbers and brackets that has several numbers. Declarations may stand around it."""
    text = _COMMENT.sub(lambda comment: _blanked(comment[0]), text)
    for _ in range(_MOST_NESTED):
        text = _TEMPLATE.sub(_template_as_table, text)
    text = _REPEAT.sub(lambda repeat: f"[{f'{repeat[1]},' * int(repeat[2])}]", _SIZE.sub(" ", text))
    tokens = [(word, line) for line, words in enumerate(text.split("\n"), 1) for word in _TOKEN.findall(words)]
    others = [at for at, (word, _) in enumerate(tokens) if word not in _OPENING + _CLOSING and _value(word) is None]
    tables = []
    for before, after in zip([-1, *others], [*others, len(tokens)], strict=True):
        run = [word for word, _ in tokens[before + 1 : after]]
        numbers = [value for value in map(_value, run) if value is not None]
        if len(numbers) < 2:
            continue
        for neighbour, edge, brackets in ((before, run[0], _OPENING), (after, run[-1], _CLOSING)):
            if 0 <= neighbour < len(tokens) and edge not in brackets:
                word, line = tokens[neighbour]
                raise ValueError(f"line {line}: {word[:40]!r} is not a whole number")
        tables.append((numbers, tokens[before + 1][1]))
    if len(tables) > 1:
        raise ValueError(f"there are tables on lines {tables[0][1]} and {tables[1][1]}; keep only the layout")
    if not tables:
        raise ValueError("there is no table of numbers; a layout has 32 (mirrored) or 64 (not mirrored)")
    return KingBuckets(tables[0][0], mirrored=mirrored)


def read_layout(path: str, mirrored: bool | None = None) -> KingBuckets:
    """A ValueError names the file."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:  # Only comments have other letters.
            text = file.read(MOST_BYTES + 1)
        if len(text) > MOST_BYTES:
            raise ValueError("it is longer than 1 MiB, which is too long for a layout")
        if "\0" in text:
            raise ValueError("it is not UTF-8 text; if it is UTF-16, save it as UTF-8")
        return parse_layout(text, mirrored)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
