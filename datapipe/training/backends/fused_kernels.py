"""The forward pass, the backward pass and AdamW of the built-in network without dense layers.

The hidden columns are cut into strips of 16. A strip holds its columns of every parameter in one block of memory, and
needs nothing from the other strips but each position's output. So threads take whole strips: they never write to the
same place, no gradient is copied or merged, and the result does not depend on their number. A strip of `Chess768` is
48 KiB, which keeps most of it in a core's fastest cache.

The arrays `strip`, `gradient`, `means` and `squares` all belong to one strip, and are laid out as `Places` says.
"""

import math
from typing import NamedTuple

from datapipe.jit.compile import (
    BoolArray,
    Float32Array,
    Float32Table,
    Int32Array,
    Int32Table,
    Int64Array,
    Word,
    inline,
    kernel,
)
from datapipe.jit.floats import FLOATS, floats, if_less, lane_sum, load_floats, magnitude, square_root, store_floats
from datapipe.jit.memory import load32, store64
from datapipe.network.shape import FACTORISER_ROWS, MAX_OUTPUT_WEIGHT
from datapipe.training.model.adamw import EPSILON, MEAN_DECAY, SQUARE_DECAY

GROUP_ROWS = 2048
"""Positions are put in order of their number of features within groups of so many."""

# A moment that only decays would become subnormal, which is many times slower on some processors.
_NEGLIGIBLE = 1e-30


class Places(NamedTuple):
    """Where each parameter starts in a strip, counted in floats. The transformer's rows start at 0."""

    padding: int
    """A row of zeros, for a perspective that has fewer features than the other."""
    bias: int
    output: int
    """Two rows for each bucket: the mover's weights, then the opponent's."""
    output_bias: int
    """A number for each bucket. Only those of the first strip are used."""
    factoriser: int
    """768 rows if there is one. It comes last."""
    factorised_start: int
    factorised_end: int
    """The transformer's rows that share the factoriser. Without one, both are 0."""


class Entries(NamedTuple):
    """A batch's positions in the order in which the passes take them. All but `active` have an element for each."""

    row: Int64Array
    """The position's row in the batch."""
    bucket: Int64Array
    start: Int64Array
    end: Int64Array
    """Where its features lie in `active`."""
    active: Int32Array
    """Pairs of indices: one of the mover's features, and one of the opponent's."""


class Update(NamedTuple):
    """One step of AdamW, with its bias corrections worked in."""

    kept: float
    """The share of a weight that weight decay leaves."""
    rate: float
    root_correction: float


@kernel
def list_features(
    group: int,
    white: Int32Table,
    black: Int32Table,
    white_to_move: BoolArray,
    bucket: Int64Array,
    inputs: int,
    entries: Entries,
    counts: Int64Array,
    next_entry: Int64Array,
) -> int:
    """Fill the entries of one group of positions. Return the highest index met.

    Positions with equally many features come together, so that the processor can predict where the passes' inner loops
    end. `counts` and `next_entry` are scratch memory for that counting sort, and the second starts as zeros.
    """
    width, highest, active = white.shape[1], 0, entries.active
    begin, end = group * GROUP_ROWS, min((group + 1) * GROUP_ROWS, len(white))
    for row in range(begin, end):
        count = 0
        for index in range(width * row, width * row + width):  # A row's padding comes after all of its features.
            count += (load32(white, index) & load32(black, index)) >> 31 ^ 1
        counts[row] = count
        next_entry[count + 1] += 1
    next_entry[0] = begin
    for count in range(width):
        next_entry[count + 1] += next_entry[count]
    for row in range(begin, end):
        entries.row[next_entry[counts[row]]] = row
        next_entry[counts[row]] += 1
    at = 2 * width * begin
    for entry in range(begin, end):
        row = entries.row[entry]
        mover, opponent = (white[row], black[row]) if white_to_move[row] else (black[row], white[row])
        for column in range(counts[row]):
            one, other = mover[column], opponent[column]
            highest = max(highest, max(one, other))
            store64(active, at + 2 * column, (one if one >= 0 else inputs) | (other if other >= 0 else inputs) << 32)
        entries.start[entry], entries.bucket[entry] = at, bucket[row]
        at += 2 * counts[row]
        entries.end[entry] = at
    return highest


@inline
def _clip(values: Word, least: float, most: float) -> Word:
    values = if_less(values, floats(least), floats(least), values)
    return if_less(floats(most), values, floats(most), values)


@inline
def _output_weights(strip: Float32Array, at: int) -> Word:
    return _clip(load_floats(strip, at), -MAX_OUTPUT_WEIGHT, MAX_OUTPUT_WEIGHT)


@inline
def _add(strip: Float32Array, at: int, values: Word) -> None:
    store_floats(strip, at, load_floats(strip, at) + values)


@kernel
def add_factoriser(strip: Float32Array, places: Places, table: Float32Array) -> None:
    """Fill `table` with the transformer's rows as the forward pass uses them."""
    for at in range(0, places.bias, FLOATS):
        store_floats(table, at, load_floats(strip, at))
    for start in range(places.factorised_start, places.factorised_end, FACTORISER_ROWS * FLOATS):
        for at in range(0, FACTORISER_ROWS * FLOATS, FLOATS):
            _add(table, start + at, load_floats(strip, places.factoriser + at))


@kernel
def forward(
    strip: Float32Array,
    table: Float32Array,
    places: Places,
    entries: Entries,
    clipped: Float32Array,
    terms: Float32Array,
) -> None:
    """Each position's two clipped accumulators, and the strip's term of its output."""
    bias, active = load_floats(strip, places.bias), entries.active
    for entry in range(len(entries.row)):
        mover = opponent = bias
        at, end = entries.start[entry], entries.end[entry]
        while at < end:
            mover += load_floats(table, FLOATS * load32(active, at))
            opponent += load_floats(table, FLOATS * load32(active, at + 1))
            at += 2
        mover, opponent = _clip(mover, 0.0, 1.0), _clip(opponent, 0.0, 1.0)
        store_floats(clipped, 2 * FLOATS * entry, mover)
        store_floats(clipped, 2 * FLOATS * entry + FLOATS, opponent)
        output = places.output + 2 * FLOATS * entries.bucket[entry]
        products = mover * mover * _output_weights(strip, output)
        terms[entry] = lane_sum(products + opponent * opponent * _output_weights(strip, output + FLOATS))


@kernel
def sum_losses(
    terms: Float32Table,
    output_bias: Float32Array,
    entries: Entries,
    target: Float32Array,
    weight: Float32Array,
    factor: float,
    slopes: Float32Array,
) -> float:
    """The weighted sum of the losses. `slopes` gets the derivative of `factor` times that sum by each output."""
    total = 0.0
    for entry in range(len(entries.row)):
        output, row = output_bias[entries.bucket[entry]], entries.row[entry]
        for strip in range(len(terms)):
            output += terms[strip, entry]
        chance = 1.0 / (1.0 + math.exp(-output))
        error = 0.0 if math.isnan(target[row]) else chance - target[row]
        total += weight[row] * error * error
        slopes[entry] = 2.0 * factor * weight[row] * error * chance * (1.0 - chance)
    return total


@inline
def _through_output(strip: Float32Array, gradient: Float32Array, at: int, clipped: Word, slope: Word) -> Word:
    """Add to the gradient of the output weights at `at`, and return the gradient of their accumulator."""
    scaled = slope * clipped
    _add(gradient, at, scaled * clipped)
    return if_less(clipped, floats(1.0), (scaled + scaled) * _output_weights(strip, at), floats(0.0))


@inline
def _finish_gradient(strip: Float32Array, places: Places, gradient: Float32Array) -> None:
    store_floats(gradient, places.padding, floats(0.0))
    for at in range(places.output, places.output_bias, FLOATS):  # A weight beyond the clip has no gradient.
        size = magnitude(load_floats(strip, at))
        store_floats(gradient, at, if_less(floats(MAX_OUTPUT_WEIGHT), size, floats(0.0), load_floats(gradient, at)))
    for start in range(places.factorised_start, places.factorised_end, FACTORISER_ROWS * FLOATS):
        for at in range(0, FACTORISER_ROWS * FLOATS, FLOATS):
            _add(gradient, places.factoriser + at, load_floats(gradient, start + at))


@kernel
def backward(
    strip: Float32Array,
    is_first: bool,
    places: Places,
    entries: Entries,
    clipped: Float32Array,
    slopes: Float32Array,
    gradient: Float32Array,
) -> None:
    """Set the strip's gradient."""
    for at in range(0, len(gradient), FLOATS):
        store_floats(gradient, at, floats(0.0))
    bias, active = floats(0.0), entries.active
    for entry in range(len(entries.row)):
        slope, output = floats(slopes[entry]), places.output + 2 * FLOATS * entries.bucket[entry]
        mover = _through_output(strip, gradient, output, load_floats(clipped, 2 * FLOATS * entry), slope)
        opponent = load_floats(clipped, 2 * FLOATS * entry + FLOATS)
        opponent = _through_output(strip, gradient, output + FLOATS, opponent, slope)
        bias += mover + opponent
        at, end = entries.start[entry], entries.end[entry]
        while at < end:
            _add(gradient, FLOATS * load32(active, at), mover)
            _add(gradient, FLOATS * load32(active, at + 1), opponent)
            at += 2
    store_floats(gradient, places.bias, bias)
    _finish_gradient(strip, places, gradient)
    if is_first:
        for entry in range(len(entries.row)):
            gradient[places.output_bias + entries.bucket[entry]] += slopes[entry]


@kernel
def adamw(
    strip: Float32Array, gradient: Float32Array, means: Float32Array, squares: Float32Array, update: Update
) -> None:
    """Update every weight of a strip. As in PyTorch, a row that the batch did not touch still moves by its moments."""
    zero, negligible = floats(0.0), floats(_NEGLIGIBLE)
    for at in range(0, len(strip), FLOATS):
        slope, mean = load_floats(gradient, at), load_floats(means, at)
        mean += (slope - mean) * floats(1 - MEAN_DECAY)
        square = load_floats(squares, at) * floats(SQUARE_DECAY) + slope * slope * floats(1 - SQUARE_DECAY)
        store_floats(means, at, if_less(magnitude(mean), negligible, zero, mean))
        store_floats(squares, at, if_less(square, negligible, zero, square))
        move = floats(update.rate) * mean / (square_root(square) * floats(update.root_correction) + floats(EPSILON))
        store_floats(strip, at, load_floats(strip, at) * floats(update.kept) - move)
