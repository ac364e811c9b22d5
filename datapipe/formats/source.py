"""Pickled recipes name this module as the home of `Source`. Nothing else may import it."""

from datapipe.files.source import Source

__all__ = ["Source"]
