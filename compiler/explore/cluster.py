"""Runs a sweep's batches on Dask: processes of this machine, or a cluster."""

import logging
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import NamedTuple

import dask
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster, as_completed

from accelc.boards.board import Board
from accelc.compiler.explore.planning import Outcome, code_digest, plan_batch, require_code
from accelc.compiler.explore.workload import Workload
from accelc.compiler.schedule.network import Engines
from accelc.errors import AccelcError, InputError
from accelc.hw.architecture import Architecture

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 60


class Batch(NamedTuple):
    workload: Workload
    architectures: Sequence[Architecture]


@contextmanager
def _without_main_module() -> Iterator[None]:
    """A new process would run the caller's script again, and the workers need nothing from it."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """New processes inherit this. Ctrl-C reaches them too, and each would print a traceback."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        yield


@contextmanager
def local_cluster(workers: int) -> Iterator[LocalCluster]:
    """Processes that listen on loopback only."""
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="accelc-"))
        settings = {"temporary-directory": scratch, "distributed.worker.profile.enabled": False}
        stack.enter_context(dask.config.set(settings))
        with _without_main_module(), _deaf_to_interrupts():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=None,
                host=LOOPBACK,
                dashboard_address=None,
                # Dask serves its health check even with no dashboard, by default on every interface.
                scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
                silence_logs=logging.CRITICAL,
            )
        yield stack.enter_context(cluster)


@contextmanager
def _remote_client(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address!r} ({error}): give the address that `dask scheduler` "
            "printed, such as tcp://HOST:8786"
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
            client.run(require_code, code_digest())
        except TimeoutError as error:
            raise InputError(f"the cluster has no workers: start one with `dask worker {address}`") from error
        except ImportError as error:
            raise InputError(f"a Dask worker cannot import accelc ({error}): install it there") from error
        yield client


@contextmanager
def _local_client(workers: int) -> Iterator[Client]:
    with local_cluster(workers) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@contextmanager
def running(
    batches: Sequence[Batch], board: Board, engines: Engines, scheduler: str | None, workers: int | None
) -> Iterator[Iterator[tuple[Batch, list[Outcome]]]]:
    """Gives each batch with its outcomes as it ends. Models travel to the workers once, through Dask."""
    processes = min(workers or CPU_COUNT, len(batches))
    with _remote_client(scheduler) if scheduler else _local_client(processes) as client:
        try:
            workloads = dict.fromkeys(batch.workload for batch in batches)
            graphs = {own: client.scatter(list(own.graphs), broadcast=True, hash=False) for own in workloads}
            futures = {}
            for place, batch in enumerate(batches):
                arguments = graphs[batch.workload], batch.architectures, board, engines, code_digest()
                futures[client.submit(plan_batch, *arguments, pure=False, priority=-place)] = batch
            yield ((futures[done], done.result()) for done in as_completed(futures, loop=client.loop))
        except (CancelledError, KilledWorker, ConnectionError) as error:
            raise AccelcError(
                "the Dask cluster lost a worker or its scheduler: run the same command again to resume"
            ) from error
