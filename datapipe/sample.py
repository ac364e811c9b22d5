"""The self-play data that comes with the package."""

from pathlib import Path


def sample_path() -> Path:
    """A binpack of 400,000 positions from Stockfish playing itself at depth 5."""
    package = Path(__file__).resolve().parent
    installed = package / "data_samples/self-play.binpack"
    return installed if installed.exists() else package.parent / "data_samples/self-play.binpack"
