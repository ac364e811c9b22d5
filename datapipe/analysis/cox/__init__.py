"""How soon games end, by Cox models."""
