"""Buffers of about a million survivors, and the windows that their picks make. This is the stream's serial part."""

from collections.abc import Generator

import numpy as np

from datapipe.errors import DataError
from datapipe.formats.base import take_rows
from datapipe.formats.damage import Damage
from datapipe.jit.arena import Arena
from datapipe.jit.compile import Float64Array, Int64Array
from datapipe.sampling.draws import draw, draw_each
from datapipe.stream.match import Match
from datapipe.stream.matcher import Matcher
from datapipe.stream.mixing import Mixer
from datapipe.stream.picking import Member, fill_share, write_weights
from datapipe.stream.progress import Progress
from datapipe.stream.recipe import Stream
from datapipe.stream.sift import Survivors
from datapipe.stream.window import Share, Window
from datapipe.threads import Workers

BUFFER_ROWS = WINDOW_ROWS = 1_000_000
_BUFFER_COUNTS = 1 << 22  # Bounds the pieces' histograms when a key has very many bins.
_TELLING_ROWS = 500  # A smaller piece can lack many bins by chance.


class WindowMaker:
    def __init__(
        self,
        stream: Stream,
        rank: int,
        rule_names: list[str],
        mixer: Mixer,
        workers: Workers,
        arena: Arena,
        progress: Progress,
    ) -> None:
        self._stream, self._rank, self._rule_names = stream, rank, rule_names
        self._mixer, self._workers, self._arena, self._progress = mixer, workers, arena, progress
        self._match = stream.match if isinstance(stream.match, Match) else None
        self._matcher = self._match and Matcher(self._match, progress)
        self._damage = Damage(stream.on_error)
        self._warnings: list[str] = []
        self._weights: Float64Array | None = None

    def compile(self) -> None:
        nothing = np.zeros(len(self._progress.place.taken), np.int64)
        rows, bins = take_rows(self._arena, 0), np.empty(0, np.int32)
        draw_each(0, nothing)
        if self._matcher:
            self._matcher.split(nothing[None], 0)
            fill_share(
                Share(rows, bins, 0), Member(Survivors(rows, bins, nothing, 0, nothing), 0, 0, 0), nothing, self._arena
            )

    def windows(self, epochs: int | None) -> Generator[Window, None, None]:
        progress = self._progress
        while epochs is None or progress.epoch < epochs:
            yield self._window()

    def _window(self) -> Window:
        """An epoch's end also ends a window, so that epochs do not mix."""
        progress = self._progress
        before, shares, rows = progress.copy(), [], 0
        while rows < WINDOW_ROWS and not self._mixer.epoch_ended:
            picked = self._pick(self._buffer())
            shares += picked
            rows += sum(len(share.rows) for share in picked)
            if picked and self._weights is not None:  # A window has one set of weights.
                break
        if self._mixer.epoch_ended:
            if not progress.place.taken.any() and (progress.place.read.any() or not progress.place.elsewhere):
                raise DataError(self._why_nothing())
            progress.next_epoch()
        key = draw(self._stream.seed, "window", self._rank, before.epoch, before.place.buffers)
        warnings, self._warnings = self._warnings, []
        return Window(shares, key, before, progress.copy(), self._weights, warnings)

    def _buffer(self) -> list[Member]:
        members: list[Member] = []
        tally, rows, pieces = self._progress.tally, 0, 0
        while not self._mixer.epoch_ended and len(members) * len(tally.served) < _BUFFER_COUNTS:
            for task, survivors, _, piece, faults in self._mixer.take():
                if piece:
                    self._warnings += self._damage.meet(task.input.file, piece, faults)
                    tally.lost_ranges += len(faults)
                    tally.lost_bytes += sum(fault.end - fault.start for fault in faults)
                tally.source_read[task.input.source] += survivors.read
                tally.skipped += survivors.skipped
                if len(survivors.rows):
                    key = draw(self._stream.seed, "pick", task.input.number, task.piece)
                    members.append(Member(survivors, task.input.source, key, task.round))
                rows, pieces = rows + len(survivors.rows), pieces + 1
            remainder_is_small = len(self._progress.place.read) == 1 and 4 * task.left * rows < pieces * BUFFER_ROWS
            if rows >= BUFFER_ROWS * (1.25 if remainder_is_small else 1):
                break
        return members

    def _pick(self, members: list[Member]) -> list[Share]:
        """Settle what each piece gives, and have workers copy it out."""
        progress, matcher = self._progress, self._matcher
        place, tally = progress.place, progress.tally
        haves = np.array([member.survivors.have for member in members], np.int64).reshape(-1, len(tally.served))
        have, takes = haves.sum(axis=0), haves
        if matcher:
            matcher.serve(have)
            if not self._mixer.epoch_ended and not place.looked_ahead:
                self._look_ahead(matcher, haves)

        if matcher and self._match and self._match.mode == "pick" and members:
            key = draw(self._stream.seed, "split", self._rank, progress.epoch, place.buffers)
            takes = matcher.split(haves, key)
            shares = self._copy_out(members, takes)
        else:
            shares = [Share(member.survivors.rows, member.survivors.bins, member.source) for member in members]
            if matcher and members:
                self._weights = matcher.weigh(have)
                for share in shares:
                    share.filled = self._workers.submit(write_weights, share, self._weights, urgent=True)

        progress.count_buffer(haves, takes, self._weights)
        for share in shares:
            tally.source_delivered[share.source] += len(share.rows)
        if matcher:
            self._warnings += matcher.warnings(self._mixer.epoch_ended)
        return shares

    def _look_ahead(self, matcher: Matcher, haves: Int64Array) -> None:
        """Where pieces are unlike each other, a buffer says little about its epoch, so count what is to come."""
        progress, have = self._progress, haves.sum(axis=0)
        lopsided = False
        if not progress.epoch and not progress.place.buffers and matcher.may_lack_bins:
            sample = [sifted.survivors.have for sifted in self._mixer.sample()]
            matcher.serve(sum(sample, have))
            # Sorted files can hide a rare bin from any sample.
            lopsided = any(
                matcher.wanted[one == 0].sum() > 0.5 for one in (*haves, *sample) if one.sum() > _TELLING_ROWS
            )
        if (lopsided or matcher.lacks(have)) and self._mixer.can_count_ahead:
            progress.place.looked_ahead = 1
            if (coming := self._mixer.count_ahead(progress.epoch)) is not None:
                matcher.expect(coming + have)

    def _copy_out(self, members: list[Member], takes: Int64Array) -> list[Share]:
        sizes = takes.sum(axis=1).tolist()
        rows, bins = take_rows(self._arena, sum(sizes)), self._arena.take(4 * sum(sizes)).view(np.int32)
        shares, start = [], 0
        for member, take, size in zip(members, takes, sizes, strict=True):
            if size:
                share = Share(rows[start : start + size], bins[start : start + size], member.source)
                share.filled = self._workers.submit(fill_share, share, member, take, self._arena, urgent=True)
                shares.append(share)
                start += size
        return shares

    def _why_nothing(self) -> str:
        place, tally = self._progress.place, self._progress.tally
        sources = self._mixer.names
        if place.seen:
            cause = f"the match took none of {place.seen} survivors: the target gives their bins no weight, or too few"
        elif place.read.any():
            counts = sorted(zip(tally.skipped.tolist(), self._rule_names, strict=True), reverse=True)
            takers = ", ".join(f"{name} ({count})" for count, name in counts if count)
            cause = f"every position was skipped, by the rule {takers}; turn it off with dp.Skip or --skip none"
        else:
            cause = "there are no positions" + f" in the {self._stream.split} split" * bool(self._stream.holdout)
        return f"{sources}: an epoch gave no rows: {cause}"
