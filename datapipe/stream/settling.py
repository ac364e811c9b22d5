"""Settling what each piece of a buffer gives to the window."""

import functools
from collections import deque

import numpy as np

from datapipe.formats.base import take_rows
from datapipe.jit.arena import Arena
from datapipe.jit.compile import Float64Array, Int64Array
from datapipe.jit.crew import Call, Crew
from datapipe.sampling.draws import draw, draw_each
from datapipe.stream.match import Match
from datapipe.stream.matcher import Matcher
from datapipe.stream.mixing import Mixer
from datapipe.stream.picking import Member, start_copies, start_weights
from datapipe.stream.progress import Progress
from datapipe.stream.recipe import Stream
from datapipe.stream.sift import PIECE_COUNT, Survivors
from datapipe.stream.window import Share

_TELLING_ROWS = 500  # A smaller piece can lack many bins by chance.


@functools.cache
def compile_settling(mode: str | None) -> None:
    """For a match of this mode, or for none."""
    progress, arena = Progress.start(feeds=1, sources=1, rules=0, bins=PIECE_COUNT.size), Arena()
    nothing, rows, bins = progress.place.taken, take_rows(arena, 0), np.empty(0, np.int32)
    draw_each(0, nothing)
    progress.count_buffer(nothing[None], nothing[None])
    with Crew(1) as crew:
        if mode:
            matcher = Matcher(Match(mode=mode), progress)
            matcher.is_ordinary(nothing[None])
            matcher.warnings(epoch_ended=False)
        if mode == "pick":
            members = [Member(Survivors(rows, bins, nothing, 0, nothing), 0, 0, 0)]
            start_copies(crew, arena, members, matcher.split(nothing[None], 0), [0])
        elif mode:
            start_weights(crew, [Share(rows, bins, 0)], np.zeros(0))


class Settler:
    def __init__(self, stream: Stream, rank: int, mixer: Mixer, crew: Crew, arena: Arena, progress: Progress) -> None:
        self._seed, self._rank = stream.seed, rank
        self._mixer, self._crew, self._arena, self._progress = mixer, crew, arena, progress
        match = stream.match if isinstance(stream.match, Match) else None
        self._matcher = match and Matcher(match, progress)
        self._picks = match is not None and match.mode == "pick"
        self._filling: deque[Call] = deque()
        self.weights: Float64Array | None = None  # Of the last buffer's rows, by bin.

    def settle(self, members: list[Member], warnings: list[str]) -> list[Share]:
        """Workers go on filling the shares until `wait` has returned."""
        progress, matcher, epoch_ended = self._progress, self._matcher, self._mixer.epoch_ended
        place, tally = progress.place, progress.tally
        haves = np.array([member.survivors.have for member in members], np.int64).reshape(-1, len(tally.served))
        if matcher and not (place.buffers and matcher.is_ordinary(haves)):
            matcher.serve(have := haves.sum(axis=0))
            if not epoch_ended and not place.looked_ahead:
                self._look_ahead(matcher, haves, have)

        if matcher and self._picks and members:
            takes = matcher.split(haves, draw(self._seed, "split", self._rank, progress.epoch, place.buffers))
            sizes = progress.count_buffer(haves, takes)
            shares, calls = start_copies(self._crew, self._arena, members, takes, sizes)
            self._filling += calls
        else:
            shares = [Share(member.survivors.rows, member.survivors.bins, member.source) for member in members]
            if matcher and members:
                self.weights = matcher.weigh(haves.sum(axis=0))
                self._filling += start_weights(self._crew, shares, self.weights)
            progress.count_buffer(haves, haves, self.weights)

        delivered = tally.source_delivered.data
        for share in shares:
            delivered[share.source] += len(share.rows)
        if matcher:
            warnings += matcher.warnings(epoch_ended)
        return shares

    def make_room(self) -> None:
        """Before the next buffer. Waiting for every share would leave many workers idle."""
        self.wait(self._crew.threads // 2)

    def wait(self, but: int = 0) -> None:
        """Until all shares but the last few are filled. A piece's memory is free once its share is."""
        filling = self._filling
        if len(filling) > but:
            filling[-but - 1].result()  # So as to wake only once.
        while len(filling) > but or (filling and filling[0].done()):
            filling.popleft().result()

    def _look_ahead(self, matcher: Matcher, haves: Int64Array, have: Int64Array) -> None:
        """Where pieces are unlike each other, a buffer says little about its epoch, so count what is to come."""
        progress, lopsided = self._progress, False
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
