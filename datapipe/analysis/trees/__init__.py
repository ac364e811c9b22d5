"""Histogram gradient-boosted trees on a parameter server."""
