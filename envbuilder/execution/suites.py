"""Evaluate the test suites that a job ran."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from envbuilder.execution.job_protocol import TestRun
from envbuilder.results.records import ALL_SKIPPED_MESSAGE, TestRecord
from envbuilder.util.redaction.control import ESCAPE_SEQUENCE_PATTERN

type Suite = list[TestRecord]

_UNITTEST_SUMMARY = re.compile(
    r"(?m)^Ran (\d{1,9}) tests? in [\d.]+s\n+(OK|FAILED|NO TESTS RAN|PASSED)(?: \(([\w=, ]{1,99})\))?$"
)
_PYTEST_SUMMARY = re.compile(r"(?m)^(?:=+ )?((?:\d{1,9} [a-z]{3,12}(?:, )?){1,9}|no tests ran) in [\d.]+ ?s")
_GTEST_SUMMARY = re.compile(r"(?m)^\[  PASSED  \] (\d{1,9}) tests?\.$(?:\n\[  SKIPPED \].*)*(\n\[  FAILED  \])?")
_CTEST_SUMMARY = re.compile(
    r"(?m)^(?:\d+% tests passed(?:, (\d+) tests failed)? out of (\d{1,9})|No tests were found!!!)$"
)
_CTEST_SKIP = re.compile(r"(?m)^\s+\d+ - \S.{0,300} \((?:Skipped|Disabled)\)$")


def collect_suites(runs: Sequence[TestRun], log: str) -> list[Suite]:
    """Group the observed test `runs` by suite. If there are none, parse the runners' summaries in `log`."""
    suites: dict[str, Suite] = defaultdict(list)
    run_counts: Counter[str] = Counter()
    for run in runs:
        run_counts[name := run.name] += 1
        suites[run.suite].append(
            TestRecord(
                name=name if run_counts[name] == 1 else f"{name} ({run_counts[name]})",
                outcome=run.outcome,
                seconds=run.seconds,
                message=run.message or None,
            )
        )
    return list(suites.values()) or [[test] for test in _parse_summaries(log)]


def find_suite_failure(suites: Sequence[Suite], *, exited_normally: bool) -> str | None:
    """Describe the first failure in `suites`. It fails a job even if the command hides the runner's exit status."""
    tests = [test for suite in suites for test in suite]
    if failed := [test for test in tests if test.outcome == "failed"]:
        return f"{len(failed)} of {len(tests)} tests failed. {failed[0].name}: {failed[0].message}"
    if broken := [test for test in tests if test.outcome == "skipped" and "undefined symbol" in (test.message or "")]:
        return f"{broken[0].name} was skipped because a library is broken: {broken[0].message}"
    skipped = [test for suite in suites if all(test.outcome != "passed" for test in suite) for test in suite]
    if skipped and exited_normally:
        example = min(skipped, key=lambda test: (not test.reports_missing_gpu, not test.reports_missing_module))
        return f"{ALL_SKIPPED_MESSAGE} {example.name}: {example.message}"
    return None


def _parse_summaries(log: str) -> Iterator[TestRecord]:
    """Yield a record for each summary of a suite that failed or passed nothing."""
    for runner, has_failure, passed_count, has_tests in _count_outcomes(re.sub(ESCAPE_SEQUENCE_PATTERN, "", log)):
        if has_failure:
            yield TestRecord(name=runner, outcome="failed", message="The runner's summary reports a failure.")
        elif passed_count <= 0:
            reason = "The runner does not say why; perhaps they need a GPU." if has_tests else "No test was found."
            yield TestRecord(name=runner, outcome="skipped", message=reason)


def _count_outcomes(log: str) -> Iterator[tuple[str, bool, int, bool]]:
    """Yield each summary's runner, whether a test failed, the number that passed, and whether it had any tests."""
    for total, verdict, details in _UNITTEST_SUMMARY.findall(log):
        not_passed = sum(int(count) for name, count in re.findall(r"(\w+)=(\d+)", details) if name != "successes")
        yield "unittest", verdict == "FAILED", int(total) - not_passed, bool(int(total) or not_passed)
    for summary in _PYTEST_SUMMARY.findall(log):
        counts = {name: int(count) for count, name in re.findall(r"(\d+) ([a-z]+)", summary)}
        if counts.keys() & {"passed", "failed", "skipped", "xfailed", "deselected"} or not counts:
            yield "pytest", bool(counts.keys() & {"failed", "error", "errors"}), counts.get("passed", 0), bool(counts)
    if re.search(r"(?m)^\*\*\*Test Failed\*\*\* \d+ failures?", log):
        yield "doctest", True, 0, True
    for passed, failure in _GTEST_SUMMARY.findall(log):
        yield "GoogleTest", bool(failure), int(passed), "[  SKIPPED ]" in log
    for failed, total in _CTEST_SUMMARY.findall(log):
        yield "CTest", int(failed or 0) > 0, int(total or 0) - len(_CTEST_SKIP.findall(log)), bool(total)
