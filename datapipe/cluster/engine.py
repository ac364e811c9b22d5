"""Opening an engine by its name."""

from datapipe.checks import one_of
from datapipe.cluster.interface import Engine

ENGINES = ("local", "ray")


def open_engine(name: str = "local", address: str | None = None) -> Engine:
    """The "local" engine is this process; "ray" is a private Ray on loopback, or the cluster at `address`."""
    if one_of("engine", name, ENGINES) == "ray":
        from datapipe.cluster.on_ray import RayEngine

        return RayEngine(address)
    if address is not None:
        raise ValueError("an address needs the ray engine")
    from datapipe.cluster.local import LocalEngine

    return LocalEngine()
