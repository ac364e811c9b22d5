"""Fast, exact and repeatable training data for chess evaluation networks."""

import lazy_loader

__version__ = "0.1.0"

# Each name in __init__.pyi is imported at its first use, so that `datapipe --help` does not wait for Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
