"""Cutting a format without chunks into segments, between games, so that the cuts change no chain and no false zero."""

from datapipe.board.order import first_clean_cut, mark_order
from datapipe.board.record import STARTS_CHAIN, fields
from datapipe.formats.base import Format
from datapipe.formats.options import ReadOptions
from datapipe.io.segment import PADDING, Reader, Segment
from datapipe.runtime.arena import Arena

_FIRST_LOOK = 1 << 12
_REMEMBERED_CUTS = 1 << 14


class GameCutter:
    def __init__(self, format: Format, options: ReadOptions, arena: Arena) -> None:
        self._reach = max(format.reach, format.segment_bytes)
        self._format, self._options, self._arena = format, options, arena
        self._cuts: dict[int, int] = {}  # Two segments need each.

    def __call__(self, reader: Reader, index: int) -> Segment:
        start, end = self._cut(reader, index), self._cut(reader, index + 1)
        return Segment(reader.read(start, max(end - start, 0)), start)

    def _cut(self, reader: Reader, index: int) -> int:
        cut = self._cuts.get(index) if index else 0
        if cut is None:
            if len(self._cuts) > _REMEMBERED_CUTS:
                self._cuts.clear()
            cut = self._cuts[index] = self._find(reader, index * self._format.segment_bytes)
        return cut

    def _find(self, reader: Reader, offset: int) -> int:
        """The first good place from `offset` on. Looks ever farther.

        Only up to the next segment's place is there a choice. Beyond it the first record or game is taken, so that no
        cut lies after the next one.
        """
        format, step = self._format, self._format.segment_bytes
        look = min(_FIRST_LOOK, step)
        while True:
            data = reader.read(offset, look)
            size, start = len(data) - PADDING, format.align(data, offset)
            if start >= 0 and (look > step or not (format.has_order or format.cut_by_boards)):
                return offset + start
            if start >= 0:
                place = self._place_between_games(Segment(data[start:], offset + start), must_choose=size == step)
                if place is not None:
                    return offset + start + place
            if size < look or look >= self._reach:
                return offset + size
            look = min(4 * look, step if look < step else self._reach)

    def _place_between_games(self, segment: Segment, *, must_choose: bool) -> int | None:
        """Without a clean cut, `must_choose` settles for the start of a chain, or of any record."""
        # The last row may come from a record that the look cut short.
        rows = self._format.decode(segment, self._options, self._arena).rows[:-1]
        mark_order(rows, not self._format.has_chains)
        row = first_clean_cut(rows)
        if row >= 0:
            return int(fields(rows)["place"][row])
        if not must_choose:
            return None
        later = fields(rows)[1:]
        chains = later["place"][later["flags"] & STARTS_CHAIN != 0]
        return int(chains[0]) if len(chains) else 0
