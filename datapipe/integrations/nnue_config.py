"""nnue-pytorch's options, and the rules and the match that they mean."""

from dataclasses import dataclass

import numpy as np

from datapipe import checks
from datapipe.board.record import MAX_PLY
from datapipe.rules.skip import Skip
from datapipe.rules.values import Curve
from datapipe.sampling.targets import spline_target
from datapipe.stream.match import Match

_MIX_TOLERANCE = (
    0.003  # The formula for nnue-pytorch's mix is itself about 0.004 from its output; the sum is below 0.01.
)


@dataclass
class DataloaderSkipConfig:
    """Which positions to train on."""  # The trainer makes its flags, and their help, from these fields.

    filtered: bool = True
    """Skip captures, and positions where the mover is in check."""
    wld_filtered: bool = True
    """Skip a position with the chance that its score would lead to another result."""
    random_fen_skipping: int = 0
    """Skip this many positions at random for each one kept."""
    early_fen_skipping: int = -1
    """Skip every position up to this ply; off below 0."""
    soft_early_fen_skipping: int = 20
    """Before this ply, keep positions by the curve of the ply options; off below 1."""
    simple_eval_skipping: int = -1
    """Skip positions whose material difference is below this, a pawn being 208; off below 1."""
    param_index: int = 0
    """For the trainer's own experiments; the loader does not use it."""
    pc_y0: float = 0.0
    """The piece-count spline's weight at 0 pieces."""
    pc_y1: float = 0.4
    """Its weight at 8 pieces."""
    pc_y2: float = 1.0
    """Its weight at 16 pieces."""
    pc_y3: float = 1.0
    """Its weight at 24 pieces."""
    pc_y4: float = 0.75
    """Its weight at 32 pieces."""
    ply_x1: float = 0.0
    """The ply of the opening curve's first point."""
    ply_y1: float = 0.1
    """The chance to keep a position at the first point."""
    ply_x2: float = 6.0
    """The ply of the second point."""
    ply_y2: float = 0.15
    """The chance at the second point."""
    ply_x3: float = 10.0
    """The ply of the third point."""
    ply_y3: float = 0.25
    """The chance at the third point."""
    ply_x4: float = 18.0
    """The ply of the fourth point."""
    ply_y4: float = 0.75
    """The chance at the fourth point."""
    exact_piece_counts: bool = False
    """Meet the piece-count spline exactly, which nnue-pytorch's own loader does not."""


@dataclass
class DataloaderDDPConfig:
    """Which part of the data this process gets."""

    rank: int = 0
    world_size: int = 1


def _numbers(config: DataloaderSkipConfig, prefix: str, suffixes: str) -> list[float]:
    return [checks.number(prefix + suffix, getattr(config, prefix + suffix), -np.inf) for suffix in suffixes]


def _opening(config: DataloaderSkipConfig) -> Curve | None:
    """A point for each ply, because the options may end the curve before its last points, or leave 0 to 1."""
    if config.soft_early_fen_skipping <= 0:
        return None
    end = checks.whole_number("soft_early_fen_skipping", config.soft_early_fen_skipping, 1, MAX_PLY)
    plies, keeps = [*_numbers(config, "ply_x", "1234"), end], [*_numbers(config, "ply_y", "1234"), 1.0]

    def keep(ply: int) -> float:
        right = next(point for point in range(len(plies)) if plies[point] >= ply)
        line = slice(max(right - 1, 0), right + 1)
        return float(np.interp(ply, plies[line], keeps[line]).clip(0, 1))

    return [(ply, keep(ply)) for ply in range(end)]


def sampling_of(config: DataloaderSkipConfig) -> tuple[Skip | None, Match | None]:
    """Any object with these fields will do. As in nnue-pytorch, five switches that are all off turn everything off."""
    early = config.early_fen_skipping if config.early_fen_skipping >= 0 else None
    random, opening = max(config.random_fen_skipping, 0), _opening(config)
    if not (config.filtered or config.wld_filtered or random or opening) and early is None:
        return None, None
    skip = Skip(
        capture=bool(config.filtered),
        check=bool(config.filtered),
        result_mismatch=bool(config.wld_filtered),
        random=random,
        early_ply=early,
        balanced=max(config.simple_eval_skipping, 0),
        opening=opening,
    )
    weights = spline_target(_numbers(config, "pc_y", "01234"))
    target = weights if weights.any() else "uniform"
    if getattr(config, "exact_piece_counts", False):  # nnue-pytorch's own config has no such field.
        return skip, Match(target=target)
    return skip, Match(target=target, mix="nnue-pytorch", tolerance=_MIX_TOLERANCE)
