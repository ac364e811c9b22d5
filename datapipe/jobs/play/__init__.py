"""Games between two exported networks, to measure which is stronger."""
