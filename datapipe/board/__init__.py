"""Chess: the position record, attacks, moves, and what makes a position possible."""
