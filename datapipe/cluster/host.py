"""What runs in each process, under either engine."""

import os
from collections.abc import Callable
from typing import Any

from datapipe.cluster.roles import Role


class Host:
    """The roles of one process."""

    def __init__(self, home: str | None = None) -> None:
        if home is not None:  # A private Ray has a HOME of its own, but the user's has the compiled kernels.
            os.environ["HOME"] = home
        self._players: dict[Role, Any] = {}

    def start(self, role: Role, make: Callable[..., Any], *arguments: Any) -> None:
        try:
            self._players[role] = make(*arguments)
        except Exception as error:  # Nobody waits for a start, so the role's calls raise this.
            self._players[role] = error

    def call(self, role: Role, method: str, count: int, *arguments: Any) -> Any:
        player = self._players[role]
        if isinstance(player, Exception):
            raise player
        value = getattr(player, method)(*arguments)
        return value[0] if count == 1 else value  # Ray unpacks only two values or more.

    def close(self) -> None:
        """Let the roles that have a `close` method release their threads and files."""
        while self._players:
            _, player = self._players.popitem()
            if hasattr(player, "close"):
                player.close()
