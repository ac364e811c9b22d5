"""Understand a dataset before training on it. Each analysis gives a report, and a model that the stream can use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
