"""Bytes to positions and back: one module for each format, and the table of them."""
