"""Cutting chunks into spans without decoding them.

Nothing says where a chain ends, so a cut is a guess: a place that looks like a stem, and whose ply is not above the
last ply of the chain that seems to come before it. Such a stem starts a game, and unless it lacks a score the
false-zero rule carries nothing into it. A chunk's first span starts at a true stem, and each span that ends exactly
where the next was guessed to begin proves that guess.
"""

from datapipe.board.order import NO_SUSPICION
from datapipe.board.record import NO_SCORE, Rows, store_row
from datapipe.formats.binpack.plies import fill_tile, open_spans
from datapipe.formats.binpack.stem import (
    BAD_MOVE,
    STEM_BYTES,
    guess_stem,
    read_stem,
    stem_followers,
    stem_ply,
    stem_score,
)
from datapipe.formats.lanes.chains import guess_holds
from datapipe.formats.lanes.state import CHAIN, FAULT
from datapipe.formats.spans import (
    END,
    END_SUSPICION,
    LIMIT,
    NEXT_PLY,
    NO_GUESS,
    START,
    STATUS,
    STOP,
    SUSPICION,
    copy_span,
)
from datapipe.jit.compile import ByteArray, Int64Array, Int64Table, brief_kernel, inline, kernel, routine
from datapipe.jit.memory import load64

_UNSCORED_PASSED_OVER = 3  # A cut at a stem without a score takes more work, so a few are passed over.


@routine
def _guess_cut(data: ByteArray, start: int, stop: int, limit: int) -> int:
    """The first cut after `start` and before `stop`, or -1."""
    stem, unscored = guess_stem(data, start, stop, limit), 0
    while stem >= 0:
        followers = stem_followers(data, stem)
        last_ply, squares = stem_ply(data, stem) + followers, load64(data, stem)
        stem = guess_stem(data, stem + STEM_BYTES + 5 * followers // 8, stop, limit)  # A ply takes 5 bits at least.
        if stem < 0:
            break
        may_be_copied = last_ply > 0 and (followers > 0 or load64(data, stem) == squares)  # A match repeats rows.
        if stem_ply(data, stem) < last_ply or (stem_ply(data, stem) == last_ply and not may_be_copied):
            unscored += 1
            if stem_score(data, stem) != NO_SCORE or unscored > _UNSCORED_PASSED_OVER:
                break
    return stem


@kernel
def guess_cuts(data: ByteArray, chunks: Int64Table, step: int, spans: Int64Table) -> int:
    """Cut each chunk about every `step` bytes. Return the count of spans."""
    count = 0
    for number in range(len(chunks)):
        chunk = chunks[number]
        copy_span(chunk, spans[count])
        cut = _guess_cut(data, chunk[START] + step, chunk[STOP], chunk[LIMIT])
        while cut >= 0:
            spans[count, STOP], spans[count, NEXT_PLY] = cut, stem_ply(data, cut)
            count += 1
            copy_span(chunk, spans[count])
            spans[count, START], spans[count, SUSPICION] = cut, NO_SUSPICION
            cut = _guess_cut(data, cut + step - (cut - chunk[START]) % step, chunk[STOP], chunk[LIMIT])
        count += 1
    return count


@inline
def _carries_suspicion(data: ByteArray, spans: Int64Table, number: int) -> bool:
    return spans[number - 1, NEXT_PLY] != NO_GUESS and stem_score(data, spans[number, START]) == NO_SCORE


@brief_kernel
def any_carries_suspicion(data: ByteArray, spans: Int64Table) -> bool:
    """Whether the false zeros of some span depend on the span before it."""
    found = False
    for number in range(1, len(spans)):
        found |= _carries_suspicion(data, spans, number)
    return found


@routine
def carry_suspicion(data: ByteArray, spans: Int64Table) -> bool:
    """After decoding, give such spans what they should have begun with. Return whether that changed any."""
    changed = False
    for number in range(1, len(spans)):
        if _carries_suspicion(data, spans, number):
            changed |= spans[number, SUSPICION] != spans[number - 1, END_SUSPICION]
            spans[number, SUSPICION] = spans[number - 1, END_SUSPICION]
    return changed


@kernel
def repair_cuts(data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, stems: Rows) -> None:
    """Decode one span after another, and so find out which cuts are wrong and which chunks are damaged.

    A span that ends at a wrong cut becomes empty, and its chains go to the next. The last span of a damaged chunk gets
    a STATUS, with the offset of the bad chain in END. If that is BAD_MOVE, the span's row of `stems` gets the stem.
    """
    opens_chunk, true_cut, cut_suspicion, reached, suspicion, status = True, 0, 0, 0, 0, 0
    for number in range(len(spans)):
        span = spans[number]
        if opens_chunk:
            true_cut, cut_suspicion, status = span[START], span[SUSPICION], 0
            reached, suspicion = true_cut, cut_suspicion
        opens_chunk, holds = span[NEXT_PLY] == NO_GUESS, False
        if status == 0 and reached < span[STOP]:
            span[START], span[SUSPICION] = reached, suspicion
            open_spans(data, spans, state, tile, number, number + 1, 0)
            while fill_tile(data, spans, state, tile):
                pass
            status, suspicion = state[FAULT], span[END_SUSPICION]
            reached, holds = state[CHAIN] if status else span[END], status == 0 and guess_holds(span)
        span[START], span[SUSPICION], span[END], span[END_SUSPICION] = true_cut, cut_suspicion, reached, suspicion
        span[STATUS] = status if opens_chunk else 0
        if span[STATUS] == BAD_MOVE:
            _, board, label, _ = read_stem(data, reached)
            store_row(stems, number, board, label)
        if holds:
            true_cut, cut_suspicion = reached, suspicion
        elif not opens_chunk:
            span[STOP] = true_cut
