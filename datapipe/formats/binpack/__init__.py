"""Stockfish's .binpack: chunks of chains, each a whole position and then a few bits for each ply."""

from collections import Counter

from datapipe.board.record import Rows
from datapipe.formats.base import Cutter, Decoded, Format, Framing, Piece
from datapipe.formats.binpack.chunks import PIECE_BYTES, ChunkCutter
from datapipe.formats.binpack.decode import decode_piece
from datapipe.formats.binpack.encode import Chains, Chunking, encode_chains
from datapipe.formats.source import Source
from datapipe.jit.arena import Arena


class Binpack(Format):
    has_chains = True
    piece_bytes = PIECE_BYTES
    packing = 1.1

    def cutter(self, source: Source, arena: Arena) -> Cutter:
        return ChunkCutter()

    def decode(self, piece: Piece, source: Source, arena: Arena) -> Decoded:
        return decode_piece(piece, arena)

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> Chains:
        return encode_chains(rows, lossy, changes)

    def framing(self) -> Framing:
        return Chunking()


FORMAT = Binpack()
