"""Telling a stream that can give no row from one whose epoch was empty by chance."""

from datapipe.stream.progress import Progress

_TELLING_POSITIONS = 2000  # Even rules that keep 1 in 100 at random leave some of so many.
_TELLING_TURNS = 64  # Readings of all the data, for data that is smaller than that.


class EmptyEpochs:
    """The epochs on end that gave no row. A rank's share may be empty, or so small that random rules take it all."""

    def __init__(self, world_size: int, epochs: float, *, begins_late: bool) -> None:
        """A later stage `begins_late`, perhaps just before the end of a round, so its first epoch does not count."""
        self._world_size, self._epochs = world_size, epochs
        self._count, self._read = -1 if begins_late else 0, 0

    def show_that_none_will_come(self, progress: Progress) -> bool:
        """Call it once at the end of each epoch."""
        if progress.place.taken.any():
            self._count = self._read = 0
            return False
        self._count += 1
        self._read += progress.place.read
        if self._count <= 0:
            return False
        turns = self._count // self._world_size  # A rank has had every share after as many epochs as there are ranks.
        ends_empty = turns and progress.epoch + 1 >= self._epochs and not progress.tally.delivered.any()
        if not self._read or ends_empty:
            return turns > 0
        return progress.place.read > 0 and (self._read >= _TELLING_POSITIONS or turns >= _TELLING_TURNS)
