"""Describing the positions in files."""
