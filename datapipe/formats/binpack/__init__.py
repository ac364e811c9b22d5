"""Stockfish's .binpack: chunks of chains, each a whole position and then a few bits for each ply."""

from collections import Counter

import numpy as np

from datapipe.board.lanewise import mark_chains
from datapipe.board.record import Rows
from datapipe.formats.base import Cutter, Decoded, Format, Framing
from datapipe.formats.binpack.chunks import MAGIC, SEGMENT_BYTES, ChunkCutter, find_magic
from datapipe.formats.binpack.decode import HEADER_BYTES, decode_segment, decode_spans
from datapipe.formats.binpack.encode import Chains, Chunking, encode_chains, encode_rows
from datapipe.formats.binpack.guesses import any_carries_suspicion, guess_cuts, repair_cuts
from datapipe.formats.binpack.plies import READER
from datapipe.formats.binpack.stem import STEM_BYTES
from datapipe.formats.options import ReadOptions
from datapipe.io.segment import Segment
from datapipe.jit.compile import Int64Array
from datapipe.runtime.arena import Arena


class Binpack(Format):
    has_chains = has_chunks = True
    places_a_byte = 8
    segment_bytes = SEGMENT_BYTES
    packing = 1.1
    span_reader = READER
    decoding_kernels = find_magic, guess_cuts, any_carries_suspicion, repair_cuts, decode_spans
    encoding_kernels = mark_chains, encode_rows

    def whole_start(self, start: bytes) -> bytes:
        """A chunk of the first position alone. A stem's last two bytes count the positions that follow it."""
        stem = start[HEADER_BYTES:][: STEM_BYTES - 2] + bytes(2)
        return start[: len(MAGIC)] + len(stem).to_bytes(4, "little") + stem

    def cutter(self, options: ReadOptions, arena: Arena) -> Cutter:
        return ChunkCutter()

    def decode(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        return decode_segment(segment, arena)

    def units(self, segment: Segment, rows: Rows) -> tuple[Int64Array, Int64Array]:
        starts, ends = np.array(segment.parts()).T - segment.offset
        return starts - HEADER_BYTES, ends

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> Chains:
        return encode_chains(rows, lossy, changes)

    def framing(self) -> Framing:
        return Chunking()


FORMAT = Binpack()
