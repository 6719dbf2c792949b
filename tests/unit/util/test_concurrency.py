"""An error cancels only the work of its own scope; a signal cancels everything."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from envbuilder.analysis.binaries.inspector import BinaryInspector
from envbuilder.errors import MachineError
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.resolution.clients.clients import open_clients
from envbuilder.resolution.model import Lock
from envbuilder.util.concurrency import (
    SingleFlightCache,
    TaskCancelled,
    ThreadPool,
    cancel_on_error,
    check_interrupt,
    interrupt_event,
    is_cancelled,
    prefetch_items,
    wait_until,
)
from envbuilder.util.processes import run_command
from envbuilder.util.progress import Progress

POOL_FACTORIES = [ThreadPool, lambda: cancel_on_error(ThreadPoolExecutor())]


@pytest.fixture(autouse=True)
def reset_interrupt_event():
    interrupt_event.clear()
    yield
    interrupt_event.clear()


def wait_for_cancellation(started):
    started.set()
    wait_until(lambda: False, 30)


def test_a_handled_download_failure_does_not_interrupt_the_next_subprocess(store_fixture):
    wheel = store_fixture.publish_wheel("widget", tag="cp311-cp311-manylinux_2_28_x86_64")
    store_fixture.index.faults[f"/files/{wheel.file}"] = [404] * 3
    lock = Lock(request=StackRequest(), python="3.11.0", wheels=[wheel])
    with open_clients() as clients, pytest.raises(MachineError, match="404"):
        BinaryInspector(clients, Progress()).inspect_lock(lock)
    assert run_command([sys.executable, "-c", "print('ran')"]).stdout == "ran\n"


@pytest.mark.parametrize("create_pool", POOL_FACTORIES)
@pytest.mark.parametrize("error", [MachineError("failed"), KeyboardInterrupt()])
def test_an_error_cancels_running_tasks_and_only_a_signal_persists(create_pool, error):
    started = threading.Event()
    with pytest.raises(type(error)), create_pool() as pool:
        future = pool.submit(wait_for_cancellation, started)
        started.wait()
        raise error
    assert isinstance(future.exception(), KeyboardInterrupt)
    assert is_cancelled() == interrupt_event.is_set() == isinstance(error, KeyboardInterrupt)


def test_a_failing_pool_cancels_nested_pools_but_not_its_siblings():
    def run_nested_pool():
        with ThreadPool() as nested_pool:
            nested_pool.submit(wait_for_cancellation, started).result()

    started, finished = threading.Event(), threading.Event()
    with ThreadPool() as sibling_pool:
        sibling = sibling_pool.submit(wait_until, finished.is_set, 30, interval_seconds=0.001)
        with pytest.raises(MachineError), ThreadPool(1) as pool:
            running, queued = pool.submit(run_nested_pool), pool.submit(print)
            started.wait()
            raise MachineError("failed")
        finished.set()
    assert (sibling.result(), type(running.exception()), queued.cancelled()) == (True, TaskCancelled, True)
    check_interrupt()


def test_single_flight_cache_stores_errors_but_not_cancellations():
    def raise_error(error):
        raise error

    cache = SingleFlightCache()
    with pytest.raises(TaskCancelled):
        cache.get("cancelled", lambda: raise_error(TaskCancelled()))
    assert cache.get("cancelled", lambda: 1) == cache.get("cancelled", lambda: 2) == 1
    for compute in (lambda: raise_error(ValueError()), lambda: 1):
        with pytest.raises(ValueError):
            cache.get("failed", compute)


def test_prefetch_yields_every_item_before_the_producers_error():
    def produce_items():
        yield from range(5)
        raise ValueError

    items = []
    with pytest.raises(ValueError):
        items.extend(prefetch_items(produce_items(), 2))
    assert items == list(range(5))


def test_wait_until_returns_the_last_result():
    assert wait_until(iter([0, None, "ready"]).__next__, interval_seconds=0) == "ready"
    assert wait_until(list, 0.01, interval_seconds=0.001) == []
