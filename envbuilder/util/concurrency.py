"""Cancellation, polling and thread helpers.

Cancellation is cooperative: long operations call `check_interrupt`. A signal cancels every thread. An error cancels
one scope: each `ThreadPool` has a scope, nested in that of its creator, and all other threads share the root scope.
"""

import contextlib
import contextvars
import math
import os
import queue
import threading
import time
from collections.abc import Callable, Generator, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import override

# Set only for a signal, which Python delivers to the main thread alone.
interrupt_event = threading.Event()
# The cancellation events of the current thread's scopes, outermost first.
_scopes = contextvars.ContextVar[tuple[threading.Event, ...]]("scopes", default=(threading.Event(),))


class TaskCancelled(KeyboardInterrupt):
    """An error elsewhere cancelled this thread's scope. Like Ctrl-C, it passes through `except Exception`."""


def is_cancelled() -> bool:
    return interrupt_event.is_set() or any(scope.is_set() for scope in _scopes.get())


def check_interrupt() -> None:
    """Raise `KeyboardInterrupt` after a signal, or `TaskCancelled` if the current thread's scope is cancelled."""
    if is_cancelled():
        raise KeyboardInterrupt if interrupt_event.is_set() else TaskCancelled


class ThreadPool(ThreadPoolExecutor):
    """A thread pool that cancels its own queued and running tasks, and no others, if its `with` block raises."""

    def __init__(self, max_workers: int | None = None) -> None:
        self._scope = threading.Event()
        super().__init__(max_workers, initializer=_scopes.set, initargs=((*_scopes.get(), self._scope),))

    def cancel_tasks(self, error: BaseException | None) -> None:
        """Cancel the queued tasks without waiting, and after an `error` the running tasks too."""
        if error is not None:
            _cancel_scope(self._scope, error)
        self.shutdown(wait=False, cancel_futures=True)

    @override
    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            self.cancel_tasks(error)
        self.shutdown()


@contextlib.contextmanager
def cancel_on_error[T](workers: AbstractContextManager[T]) -> Iterator[T]:
    """Enter `workers`. If the block raises, cancel the caller's whole scope until `workers` has exited.

    Use it for an error that ends the command, and `ThreadPool` where other work must continue.
    """
    scope = _scopes.get()[-1]
    with contextlib.ExitStack() as reset, workers as entered:
        try:
            yield entered
        except BaseException as error:
            if not scope.is_set():
                reset.callback(scope.clear)
            _cancel_scope(scope, error)
            raise


def _cancel_scope(scope: threading.Event, error: BaseException) -> None:
    if isinstance(error, KeyboardInterrupt) and not isinstance(error, TaskCancelled):
        interrupt_event.set()
    scope.set()


def wait_until[T](
    condition: Callable[[], T],
    timeout_seconds: float | None = None,
    *,
    interval_seconds: float = 0.1,
    cancellable: bool = True,
) -> T:
    """Poll `condition` until its result is truthy or `timeout_seconds` have elapsed. Return its last result."""
    deadline = math.inf if timeout_seconds is None else time.monotonic() + timeout_seconds
    while not (result := condition()) and time.monotonic() < deadline:
        if cancellable:
            check_interrupt()
        time.sleep(interval_seconds)
    return result


def get_cpu_count() -> int:
    return os.process_cpu_count() or 1


def get_total_memory() -> int:
    """Return the size of physical memory in bytes."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


class SingleFlightCache[T]:
    """A cache that computes each key's value or error once, however many threads request it."""

    def __init__(self) -> None:
        self._futures: dict[Hashable, Future[T]] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        new_future: Future[T] = Future()
        while (future := self._futures.setdefault(key, new_future)) is not new_future:
            if not isinstance(future.exception(), TaskCancelled):
                return future.result()
        try:
            future.set_result(compute())
        except BaseException as error:
            # A cancellation applies to the computing thread's scope only, so the next caller computes again.
            if isinstance(error, TaskCancelled):
                del self._futures[key]
            future.set_exception(error)
        return future.result()


def prefetch_items[T](items: Iterator[T], depth: int) -> Generator[T]:
    """Yield `items`, which a background thread produces up to `depth` in advance. Closing stops that thread."""
    buffer: queue.Queue[T] = queue.Queue(depth)
    errors: list[BaseException] = []

    def produce_items() -> None:
        try:
            for item in items:
                buffer.put(item)
        except BaseException as error:
            errors.append(error)
        finally:
            buffer.shutdown()
            if isinstance(items, Generator):
                items.close()

    # A daemon thread, so that a stalled connection does not delay Ctrl-C. The context carries the caller's scope.
    producer = threading.Thread(target=produce_items, daemon=True, context=contextvars.copy_context())
    producer.start()
    try:
        while True:
            check_interrupt()
            with contextlib.suppress(queue.Empty):
                yield buffer.get(timeout=0.2)
    except queue.ShutDown:
        if errors:
            raise errors[0] from errors[0].__cause__
    finally:
        buffer.shutdown(immediate=True)
        producer.join(1)
