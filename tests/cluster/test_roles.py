import itertools

import pytest

from datapipe.cluster.roles import TOPOLOGIES, Role, Topology


def every_topology():
    counts = (1, 2, 3, 7, 31, 64)
    for name, workers, servers, groups in itertools.product(TOPOLOGIES, counts, counts, counts):
        if (groups == 1 or name in ("downpour", "hogwild")) and (name != "allreduce" or servers == workers):
            yield Topology(name, workers=workers, servers=servers, groups=groups)


def test_no_two_roles_collide_for_any_counts():
    for topology in every_topology():
        roles = topology.roles()
        copies = topology.groups if topology.name == "hogwild" else 1
        expected = topology.groups * topology.workers + copies * topology.servers
        assert len(roles) == len(set(roles)) == len(set(map(str, roles))) == expected


def test_servers_are_placed_as_their_topology_says():
    for topology in every_topology():
        for group in {0, topology.groups - 1}:
            hosts = [topology.beside(server) for server in topology.servers_of(group)]
            if topology.name == "allreduce":
                assert hosts == topology.workers_of(group)
            elif topology.name == "hogwild":
                assert set(hosts) <= set(topology.workers_of(group))
            else:
                assert set(hosts) == {None}
        assert topology.beside(Role("worker", 0, 0)) is None


@pytest.mark.parametrize(
    ("name", "counts", "message"),
    [
        ("ring", {}, "must be one of"),
        ("sandblaster", {"groups": 2}, "has one group"),
        ("allreduce", {"workers": 2, "servers": 3}, "beside each worker"),
        ("downpour", {"workers": 0}, "workers must be from 1"),
    ],
)
def test_impossible_topologies_are_refused(name, counts, message):
    with pytest.raises(ValueError, match=message):
        Topology(name, **counts)
