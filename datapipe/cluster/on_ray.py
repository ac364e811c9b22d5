"""The engine that runs each process of roles as a Ray actor."""

import contextlib
import dataclasses
import importlib.metadata
import importlib.util
import logging
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

from datapipe.cluster.host import Host
from datapipe.cluster.interface import Call, Engine, RoleLost
from datapipe.cluster.loopback import CHECKED_RAY, on_loopback, private_folder, private_settings, private_token
from datapipe.cluster.roles import Role
from datapipe.errors import DataWarning, RunError

_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}  # Standard output is the report's.
# Older releases hide every GPU from an actor that reserves none, and ours reserve none.
_GPUS_STAY_VISIBLE = {
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1",  # For those that do not know the first.
}


class _RayHost(Host):
    """Adds its warnings about data to each answer, because nobody reads an actor's log.

    It repeats them all each time, since the coordinator passes some answers on unseen.
    """

    def __init__(self, home: str | None) -> None:
        super().__init__()
        if home is not None:  # A private Ray has a HOME of its own, but the user's has the compiled kernels.
            os.environ["HOME"] = home
        self._warnings: dict[str, None] = {}
        warnings.showwarning = self._note

    def _note(self, message: Warning | str, *_: Any, **__: Any) -> None:
        if isinstance(message, DataWarning):
            self._warnings[str(message)] = None

    def call(self, role: Role, method: str, count: int, *arguments: Any) -> list[Any]:
        return [*super().call(role, method, count, *arguments), list(self._warnings)]


@dataclasses.dataclass(eq=False)
class _Call(Call):
    role: Role
    reference: Any
    warnings: Any
    shown: set[str]  # The engine's.

    def result(self) -> Any:
        import ray

        try:
            value, messages = ray.get([self.reference, self.warnings])
        except ray.exceptions.RayError as error:
            cause: BaseException = error
            while isinstance(cause, ray.exceptions.RayTaskError):  # Once for each call that the error passed through.
                cause = cause.cause
            if isinstance(cause, ray.exceptions.RayError):
                raise RoleLost(f"{self.role} has died, or a role that it waited for ({type(cause).__name__})") from None
            raise cause from None
        for message in messages:
            if message not in self.shown:
                self.shown.add(message)
                warnings.warn(message, DataWarning, stacklevel=2)
        return value


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise RunError(f"a Ray address is HOST:PORT, not {address!r}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError as error:
        raise RunError(f"no Ray cluster answers at {address}: {error.strerror or error}") from None


def _check_release() -> None:
    """pip does not keep to an extra's cap when Ray is upgraded later."""
    release = importlib.metadata.version("ray")
    if not release.startswith(f"{CHECKED_RAY}."):
        raise RunError(
            f"a private Ray is known to stay on this machine only with Ray {CHECKED_RAY}, and this is {release}; "
            f'run pip install "ray=={CHECKED_RAY}.*", or start a cluster yourself and give its address'
        )


@contextlib.contextmanager
def _sigterm_left_to_the_caller() -> Iterator[None]:
    """Start Ray inside this. It would take SIGTERM over, and abort before a run could save its work or clean up.

    Schedulers send the signal to every process of a job. Those that start in here inherit its being blocked, and so
    serve the coordinator until it stops them.
    """
    with contextlib.ExitStack() as restore:
        if sys.platform == "linux":  # Elsewhere Ray needs the signal to clear away the processes of a killed program.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        if threading.current_thread() is threading.main_thread():
            restore.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)
        yield


class RayEngine(Engine):
    """Uses the Ray that this process has already joined, or else the one at `address`, or else starts its own."""

    def __init__(self, address: str | None = None) -> None:
        if importlib.util.find_spec("ray") is None:
            raise RunError('the ray engine needs Ray: from a clone, run pip install ".[ray]"')
        self._actors: dict[Role, Any] = {}
        self._shown: set[str] = set()
        self._home: str | None = None
        with contextlib.ExitStack() as cleanup:
            self._join(address, cleanup)
            self._cleanup = cleanup.pop_all()

    def _join(self, address: str | None, cleanup: contextlib.ExitStack) -> None:
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            return
        with contextlib.ExitStack() as settings:
            if address is None:
                _check_release()
                self._home = os.path.expanduser("~")
                cleanup.enter_context(private_token())
                settings.enter_context(private_settings(cleanup.enter_context(private_folder())))
                options: dict[str, Any] = {"address": "local", "include_dashboard": False}
            else:
                _check_reachable(address)
                if address.startswith(("127.", "localhost:")):
                    settings.enter_context(on_loopback())
                options = {"address": address}
            import ray

            cleanup.callback(ray.shutdown)
            try:
                with _sigterm_left_to_the_caller():
                    ray.init(**options, **_QUIET)
            except Exception as error:
                raise RunError(f"cannot {f'join Ray at {address}' if address else 'start Ray'}: {error}") from None

    def start(
        self, role: Role, make: Callable[..., Any], *arguments: Any, beside: Role | None = None, node: str | None = None
    ) -> None:
        import ray

        if beside:
            self._actors[role] = self._actors[beside]
        else:
            if node and node not in ray.cluster_resources():
                raise RunError(f"{role} cannot be placed: no node of the cluster has the resource {node!r}")
            # Asking for no CPU lets any number of roles start, where Ray would leave the surplus waiting for ever.
            options = {"num_cpus": 0, "resources": {node: 0.001} if node else {}, "scheduling_strategy": "SPREAD"}
            options["runtime_env"] = {"env_vars": _GPUS_STAY_VISIBLE}
            self._actors[role] = ray.remote(_RayHost).options(**options).remote(self._home)
        self._actors[role].start.remote(role, make, *arguments)

    def call_each(self, role: Role, method: str, count: int, *arguments: Any) -> list[Call]:
        given = [item.reference if isinstance(item, _Call) else item for item in arguments]
        remote = self._actors[role].call.options(num_returns=max(count, 1) + 1).remote
        *references, noted = remote(role, method, count, *given)
        return [_Call(role, reference, noted, self._shown) for reference in references]

    def wait(self, calls: Iterable[Call], *, timeout: float | None = None) -> Call | None:
        import ray

        pending = {call.reference: call for call in cast(Iterable[_Call], calls)}
        ended, _ = ray.wait(list(pending), timeout=timeout, fetch_local=False)
        return pending[ended[0]] if ended else None

    def kill(self, role: Role) -> None:
        import ray

        ray.kill(self._actors[role])

    def cores(self) -> int:
        import ray

        return max(int(ray.cluster_resources().get("CPU", 0)), 1)

    def now(self) -> float:
        return time.monotonic()

    def close(self) -> None:
        with self._cleanup:
            for role in self._actors:
                self.kill(role)
            self._actors.clear()
