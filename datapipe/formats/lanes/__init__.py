"""Bringing spans into tiles. Chains of moves are played side by side, one in each lane of a vector."""
