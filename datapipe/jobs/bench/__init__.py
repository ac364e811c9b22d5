"""Measuring what a recipe skips and keeps."""
