"""Keeping the first of each position, exactly and in order, however many there are.

Positions go into a table until it is full. The rows after that are dealt to piles by a hash, so that equal positions
meet. Each pile is marked in the same way, and a record of the deal puts the rows back in order.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from datapipe.board.record import ABSENT, FLAGS_SHIFT, PLANE_WORDS, STATE_WORD, Rows, fields
from datapipe.jit.bits import mix, shr
from datapipe.jit.compile import ByteArray, Int32Array, Int64Table, compile_kernels, inline, kernel
from datapipe.jobs.convert.piles import PILES, Pile, Workspace, deal, open_piles

_STATE = (2 << FLAGS_SHIFT) - 1  # Of a row's last word: castling, en passant and the mover.
_REPEAT = ABSENT << FLAGS_SHIFT
_KEY_WORDS = PLANE_WORDS + 1
_ENTRY_BYTES = 8 * _KEY_WORDS + 2 * 4  # A key, and two slots.
_MOST_ENTRIES = 1 << 30


@inline
def _is_key_of(keys: Int64Table, entry: int, rows: Rows, row: int) -> bool:
    difference = keys[entry, PLANE_WORDS] ^ rows[row, STATE_WORD] & _STATE
    for word in range(PLANE_WORDS):
        difference |= keys[entry, word] ^ rows[row, word]
    return bool(difference == 0)


@kernel
def _mark(rows: Rows, salt: int, keys: Int64Table, slots: Int32Array, count: int, choices: ByteArray) -> int:
    """Mark the rows that the table holds, and enter others while there is room. Return the new count of entries."""
    for row in range(len(rows)):
        total = mix(salt << 32 | rows[row, STATE_WORD] & _STATE)
        for word in range(PLANE_WORDS):
            total = mix(total + rows[row, word])
        choices[row] = total & (PILES - 1)
        slot = shr(shr(total, 32) * len(slots), 32)
        while slots[slot] and not _is_key_of(keys, slots[slot] - 1, rows, row):
            slot = slot + 1 if slot + 1 < len(slots) else 0
        if slots[slot]:
            rows[row, STATE_WORD] |= _REPEAT
        elif count < len(keys) and not rows[row, STATE_WORD] & _REPEAT:
            for word in range(PLANE_WORDS):
                keys[count, word] = rows[row, word]
            keys[count, PLANE_WORDS] = rows[row, STATE_WORD] & _STATE
            count += 1
            slots[slot] = count
    return count


class _Table:
    def __init__(self, memory: int, salt: int) -> None:
        size = min(max(memory // _ENTRY_BYTES, 1), _MOST_ENTRIES)
        self._keys, self._slots = np.empty((size, _KEY_WORDS), np.int64), np.zeros(2 * size, np.int32)
        self._salt, self._count = salt, 0

    @property
    def full(self) -> bool:
        return self._count == len(self._keys)

    def mark(self, rows: Rows) -> NDArray[np.uint8]:
        """Also choose a pile for each row."""
        choices = np.empty(len(rows), np.uint8)
        self._count = _mark(rows, self._salt, self._keys, self._slots, self._count, choices)
        return choices


def distinct(blocks: Iterable[Rows], workspace: Workspace) -> Iterator[Rows]:
    """A block for each block, so that the workspace does not show in the result."""
    compile_kernels(_mark)
    return (rows[fields(rows)["flags"] & ABSENT == 0] for rows in _marked(iter(blocks), workspace, 0))


def _marked(blocks: Iterator[Rows], workspace: Workspace, depth: int) -> Iterator[Rows]:
    table = _Table(workspace.memory, depth)
    for rows in blocks:
        choices = table.mark(rows)
        if table.full:
            break
        yield rows
    else:
        return

    with open_piles(workspace, PILES + 2) as (record, spare, *piles):
        sizes = [_deal_on_record(rows, choices, piles, record)]
        for rows in blocks:
            sizes.append(_deal_on_record(rows, table.mark(rows), piles, record))
        del table
        for index, pile in enumerate(piles):
            for rows in _marked(pile.drain(), workspace, depth + 1):
                spare.add(rows)
            piles[index], spare = spare, pile
        for pile in (record, *piles):
            pile.file.seek(0)
        for size in sizes:
            yield _gathered(np.frombuffer(record.file.read(size), np.uint8), piles)


def _deal_on_record(rows: Rows, choices: NDArray[np.uint8], piles: list[Pile], record: Pile) -> int:
    deal(rows, choices, piles)
    return record.file.write(choices.data)


def _gathered(choices: NDArray[np.uint8], piles: list[Pile]) -> Rows:
    """The next rows of the piles, in the order in which they were dealt."""
    counts = np.bincount(choices, minlength=PILES).tolist()
    dealt = np.concatenate([pile.take(count) for pile, count in zip(piles, counts, strict=True)])
    rows = np.empty_like(dealt)
    rows[choices.argsort(kind="stable")] = dealt
    return rows
