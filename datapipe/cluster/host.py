"""What runs in each process, under either engine."""

from collections.abc import Callable
from typing import Any

from datapipe.cluster.roles import Role


class Host:
    """The roles of one process."""

    def __init__(self) -> None:
        self._players: dict[Role, Any] = {}

    def start(self, role: Role, make: Callable[..., Any], *arguments: Any) -> None:
        try:
            self._players[role] = make(*arguments)
        except Exception as error:  # Nobody waits for a start, so the role's calls raise this.
            self._players[role] = error

    def call(self, role: Role, method: str, count: int, *arguments: Any) -> list[Any]:
        """The method's `count` values, or with a count of 0 its one value."""
        player = self._players[role]
        if isinstance(player, Exception):
            raise player
        value = getattr(player, method)(*arguments)
        return list(value) if count else [value]

    def close(self) -> None:
        """Let the roles that have a `close` method release their threads and files."""
        while self._players:
            _, player = self._players.popitem()
            if hasattr(player, "close"):
                player.close()
