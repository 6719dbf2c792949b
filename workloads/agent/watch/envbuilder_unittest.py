"""Record each run of each unittest test, under any runner: all of them report to a result object."""

import functools
import os
import sys
import traceback
from time import perf_counter
from typing import Any, Callable, List, Optional, Set

from envbuilder_events import is_inside_test_runner, record_event, record_test, set_running_tests

_OUTCOME_BY_METHOD = {
    "addSuccess": "passed",
    "addSkip": "skipped",
    "addExpectedFailure": "xfailed",
    "addUnexpectedSuccess": "failed",
    "addFailure": "failed",
    "addError": "failed",
}
# Some runners run each test on its own, so all of a process's tests are one suite.
_SUITE = os.urandom(8).hex()


class Recorder:
    """Observes the methods of one result object."""

    def __init__(self, result: Any) -> None:
        self.result = result
        self.start_time = perf_counter()
        self.has_outcome = False
        self.subtest_passed = False
        self.subtest_skip_reason: Optional[str] = None
        self.observe("startTest", self.start_test)
        self.observe("addSubTest", self.add_subtest)
        self.observe("stopTest", self.stop_test)
        for method, outcome in _OUTCOME_BY_METHOD.items():
            self.observe(method, functools.partial(self.add_outcome, outcome))

    def observe(self, method: str, observer: Callable[..., None]) -> None:
        original = getattr(self.result, method, None)

        def observed(test: Any, *arguments: Any, **options: Any) -> Any:
            returned = original(test, *arguments, **options)  # type: ignore[misc]
            observer(test, *arguments, *options.values())
            return returned

        if original:
            setattr(self.result, method, observed)

    def start_test(self, test: Any) -> None:
        self.start_time = perf_counter()
        self.has_outcome, self.subtest_passed, self.subtest_skip_reason = False, False, None
        record_test(_SUITE, _get_name(test), "started")

    def add_subtest(self, test: Any, subtest: Any, error: Any) -> None:
        if error is None:
            self.subtest_passed = True
        else:
            self.add_outcome("failed", test, error)

    def add_outcome(self, outcome: str, test: Any, detail: Any = "", *_: Any) -> None:
        if outcome == "skipped" and type(test).__name__ == "_SubTest":
            self.subtest_skip_reason = _describe(detail)
        elif outcome != "passed" or self.subtest_passed or self.subtest_skip_reason is None:
            self.has_outcome = True
            message = _describe(detail) or ("Unexpected success" if outcome == "failed" else "")
            seconds = perf_counter() - self.start_time
            record_test(_SUITE, _get_name(test), outcome, "" if outcome == "passed" else message, seconds)

    def stop_test(self, test: Any) -> None:
        """Record an outcome for a test with a skipped subtest, because unittest reports none."""
        if not self.has_outcome and self.subtest_skip_reason is not None:
            self.add_outcome("passed" if self.subtest_passed else "skipped", test, self.subtest_skip_reason)


def _get_name(test: Any) -> str:
    return str(test.id()).replace("__main__.", f"{sys.argv[0]}::", 1)


def _describe(detail: Any) -> str:
    """Return the first line of a skip reason, an `exc_info` tuple, or testtools' details."""
    if isinstance(detail, tuple):
        detail = traceback.format_exception_only(*detail[:2])[-1]
    elif isinstance(detail, dict):
        detail = "".join(detail[key].as_text() for key in ("reason", "traceback") if key in detail)
        detail = detail.strip().rpartition("\n")[2]
    return str(detail or "").strip().partition("\n")[0]


def watch_unittest(unittest: Any) -> None:
    observed_results: Set[Any] = set()
    active_runs: List[Any] = []

    def watch_run(owner: Any) -> None:
        run = owner.run

        @functools.wraps(run)
        def watched_run(tests: Any, result: Any = None, *arguments: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            if active_runs or result is None or is_inside_test_runner():
                return run(tests, result, *arguments, **options)
            if result not in observed_results:
                observed_results.add(result)
                Recorder(result)
                record_event("suite", runner="unittest")
            active_runs.append(tests)
            set_running_tests(True)
            try:
                return run(tests, result, *arguments, **options)
            except SystemExit:
                record_test(_SUITE, "unittest", "failed", "The process ended before its tests had all run.")
                raise
            finally:
                active_runs.pop()
                set_running_tests(False)

        owner.run = watched_run

    for owner in (unittest.TestSuite, unittest.TestCase):
        watch_run(owner)
