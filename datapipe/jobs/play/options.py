"""The options of `play`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from datapipe.jobs.options import InputOptions
from datapipe.network.options import NetworkOptions
from datapipe.options import CommandOptions, option

MAX_GAMES = 10_000_000


@dataclass(frozen=True, kw_only=True)
class GameOptions(CommandOptions):
    """For every command that plays games."""

    heading: ClassVar[str] = "games"

    nodes: int = option(2000, "searched for each move", "N", least=1, most=1_000_000_000)
    openings: Sequence[Any] = option((), "start from a sample of these positions, in any format", "FILES")


@dataclass(frozen=True, kw_only=True)
class PlayOptions(NetworkOptions, InputOptions, GameOptions):
    games: int = option(200, "rounded up to whole pairs", "N", least=1, most=MAX_GAMES)
    random_plies: int | None = option(
        None, "random moves that start each pair (6; with --openings, 0)", "N", least=0, most=1000
    )
    seed: int = option(0, "chooses the openings", "N")
    pgn: str | None = option(None, "write the games as PGN", "FILE")
    out: str | None = option(None, "write their positions, scores and results, in the format of the suffix", "FILE")
    force: bool = option(False, "replace outputs that exist")

    def __post_init__(self) -> None:
        super().__post_init__()
        if "-" in (self.pgn, self.out):
            raise ValueError("standard output holds the report, so the games need a file")
        if self.where and not self.has_book:
            raise ValueError("--where chooses among --openings, and none were given")
        if self.random_plies == 0 and self.pairs > 1 and not self.has_book:
            raise ValueError("with --random-plies 0 and no --openings, every pair of games would be the same")

    @property
    def has_book(self) -> bool:
        return bool(self.openings or self.recipe)

    @property
    def pairs(self) -> int:
        return -(-self.games // 2)
