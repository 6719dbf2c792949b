"""A pytest plug-in that records each run of each test."""

import os
from typing import Any, Dict, Generator

import pytest
from envbuilder_events import is_inside_test_runner, record_event, record_test, set_running_tests

_NO_TESTS_STATUS = 5
# Any other exit status means that the session was aborted.
_COMPLETED_STATUSES = (0, 1, _NO_TESTS_STATUS)


class Recorder:
    def __init__(self) -> None:
        self.suite = os.urandom(8).hex()
        # For each test, a report of each outcome that its subtests had.
        self.subtests: Dict[str, Dict[str, Any]] = {}

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.record(report)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.subtests[nodeid] = {}
        record_test(self.suite, nodeid, "started")

    def pytest_runtest_logreport(self, report: Any) -> None:
        subtest_reports = self.subtests.setdefault(report.nodeid, {})
        if hasattr(report, "context"):
            subtest_reports.setdefault(report.outcome, report)
        elif report.passed and report.when == "call":
            # pytest may report a test as passed regardless of its subtests' outcomes.
            self.record(
                subtest_reports.get(
                    "failed", report if "passed" in subtest_reports else subtest_reports.get("skipped", report)
                )
            )
        elif not report.passed:
            self.record(subtest_reports.get("failed", report))

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        if exitstatus not in _COMPLETED_STATUSES and not session.testsfailed:
            record_test(self.suite, "pytest", "failed", f"The session was aborted with exit status {int(exitstatus)}.")
        if exitstatus == _NO_TESTS_STATUS:
            record_event("suite", runner="pytest")

    def pytest_unconfigure(self) -> None:
        set_running_tests(False)

    def record(self, report: Any) -> None:
        long_repr = report.longrepr
        if isinstance(long_repr, (tuple, list)):
            message = str(long_repr[2]).replace("Skipped: ", "", 1)
        elif hasattr(long_repr, "reprcrash") and long_repr.reprcrash:
            message = long_repr.reprcrash.message.partition("\n")[0]
        else:
            message = str(long_repr or "").strip().rpartition("\n")[2]
        # Retry plug-ins give a failed attempt an outcome of their own, such as "rerun".
        outcome = report.outcome if report.outcome in ("passed", "skipped") else "failed"
        if hasattr(report, "wasxfail") and report.skipped:
            outcome = "xfailed"
        record_test(self.suite, report.nodeid, outcome, message, getattr(report, "duration", 0))


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests() -> Generator[None, Any, None]:
    outcome = yield
    if outcome.excinfo and not is_inside_test_runner():
        record_test("conftest", "conftest.py", "failed", str(outcome.excinfo[1]).partition("\n")[0])


def pytest_configure(config: Any) -> None:
    # xdist's workers are inside their controller, which reports for them.
    if not is_inside_test_runner():
        set_running_tests(True)
        config.pluginmanager.register(Recorder())
