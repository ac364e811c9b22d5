"""Who takes part in a run, and which of them share a process (after Apache SINGA)."""

from dataclasses import dataclass
from typing import NamedTuple

from datapipe.checks import one_of, whole_number

TOPOLOGIES = ("sandblaster", "allreduce", "downpour", "hogwild")


class Role(NamedTuple):
    """An identity. It stays a triple, because packing it into one number is how two roles come to collide."""

    kind: str
    group: int
    number: int

    def __str__(self) -> str:
        return f"{self.kind} {self.group}.{self.number}"


@dataclass(frozen=True)
class Topology:
    """`workers` and `servers` are counts for each group. The workers of a group step together.

    `servers` is one by default, and one for each worker in "allreduce". `groups` is two in "downpour" and "hogwild".
    """

    name: str
    workers: int
    servers: int
    groups: int

    def __init__(
        self, name: str = "sandblaster", *, workers: int = 1, servers: int | None = None, groups: int | None = None
    ) -> None:
        several = one_of("topology", name, TOPOLOGIES) in ("downpour", "hogwild")
        counts = {
            "workers": workers,
            "servers": servers if servers is not None else workers if name == "allreduce" else 1,
            "groups": groups if groups is not None else 2 if several else 1,
        }
        object.__setattr__(self, "name", name)
        for what, count in counts.items():
            object.__setattr__(self, what, whole_number(what, count, 1, 1024))
        if self.groups > 1 and not several:
            raise ValueError(f"{name} has one group; for {self.groups} groups use downpour or hogwild")
        if name == "allreduce" and self.servers != self.workers:
            raise ValueError(f"allreduce has one server beside each worker: {self.workers}, not {self.servers}")

    @property
    def server_groups(self) -> int:
        """How many whole copies of the model there are."""
        return self.groups if self.name == "hogwild" else 1

    def workers_of(self, group: int) -> list[Role]:
        return [Role("worker", group, number) for number in range(self.workers)]

    def servers_of(self, group: int) -> list[Role]:
        """The servers that this group of workers talks to."""
        return [Role("server", group % self.server_groups, number) for number in range(self.servers)]

    def roles(self) -> list[Role]:
        """Every role, workers first."""
        workers = [role for group in range(self.groups) for role in self.workers_of(group)]
        return workers + [role for group in range(self.server_groups) for role in self.servers_of(group)]

    def beside(self, role: Role) -> Role | None:
        """The worker whose process this role shares, if it has none of its own."""
        if role.kind == "server" and self.name in ("allreduce", "hogwild"):
            return Role("worker", role.group, role.number % self.workers)
        return None
