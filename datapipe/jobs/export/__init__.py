"""Exporting a checkpoint, and averaging several."""
