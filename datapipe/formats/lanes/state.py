"""What a decoder remembers from one row of a tile to the next: a column for each of these, and then a few numbers."""

from datapipe.board.tile import aligned_words
from datapipe.jit.compile import Int64Array
from datapipe.jit.vectors import LANES

# The columns of 64 bits.
(
    OWN,  # The mover's pieces.
    OCCUPIED,
    KIND_LOW,  # The board's `low_kind_bits`.
    MOVE_START,  # The move's origin and destination, as bitboards.
    MOVE_END,
    LANE_HASH,
    LANE_SPAN,
    CHAIN,  # Where the lane's chain began.
    TOTALS,  # The `bit_totals` of the squares that a field of a binpack picks from.
) = range(0, 9 * LANES, LANES)
# The columns of 32 bits, whose offsets count halves of words.
(
    PIECE,  # The `piece_on_square` that moves.
    CURSOR,  # Just past the lane's newest row, in the format's own unit.
    LANE_SUSPICION,
    LANE_SALT,
    LANE_TAG,
    LANE_LIMIT,  # The LIMIT of the lane's span, in that unit.
    FOLLOWERS,  # The rows that the chain still has, in a format that says so.
    EFFECTS,  # The rest go from one loop of a ply to the next.
    MOVE,  # In a binpack, the move without its origin.
    BITS,  # The ply's bits that are still to be read.
    CHOICE,  # The value of the last field that was read.
    ORIGIN_WIDTH,  # The bits that the move's two fields take.
    DESTINATION_WIDTH,
) = range(18 * LANES, 31 * LANES, LANES)
(
    FAULT,
    BUSY,  # A bit for each lane that holds a row.
    NEXT_SPAN,
    STOP_SPAN,
    NEXT_GAME,  # The line in which the next game is listed, or 0 if games are not listed.
    REACH_TABLE,  # Read from here, its address stays in one register. As a constant it would be built for each use.
    STATE_WORDS,
) = range(16 * LANES, 16 * LANES + 7)


def new_state() -> Int64Array:
    return aligned_words(STATE_WORDS)
