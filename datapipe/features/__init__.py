"""Feature sets: from a position, the active inputs for White's perspective and for Black's.

Each set's `write` puts one row's indices, plus a shift, at `at` in both flat outputs, and returns how many there are.
It may write -1 in the rest of its width.
"""
