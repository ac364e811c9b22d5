"""Which of its node's GPUs a role takes."""

import collections
import socket
from collections.abc import Mapping

from datapipe.cluster.interface import Engine, RoleLost
from datapipe.cluster.roles import Role


class _Locator:
    def node_name(self) -> str:
        return socket.gethostname()


def start_processes(engine: Engine, nodes: Mapping[Role, str | None]) -> dict[Role, int]:
    """Give each role a process, on the node named for it if any, and return its rank among those on the same node.

    The engine may put a process anywhere, so the rank is known only once it runs. Start the role itself afterwards,
    with `beside=role`.
    """
    for role, node in nodes.items():
        engine.start(role, _Locator, node=node)
    calls = {role: engine.call(role, "node_name") for role in nodes}
    counts: collections.Counter[str] = collections.Counter()
    ranks = {}
    for role, call in calls.items():
        try:
            name = call.result()
        except RoleLost:  # The role's next call raises this again, where it is dealt with.
            name = ""
        ranks[role] = counts[name]
        counts[name] += 1
    return ranks
