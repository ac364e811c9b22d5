"""A network's loss on given positions."""
