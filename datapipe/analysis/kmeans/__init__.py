"""Kinds of position, by k-means."""
