"""The causes of one run's failure, from its record and log alone."""

import re
from copy import replace

from envbuilder.analysis.diagnosis.logs import find_causes
from envbuilder.analysis.diagnosis.weighting import create_cause
from envbuilder.results.records import ALL_SKIPPED_MESSAGE, CPU, SHADOWED_MESSAGE, RunRecord


def diagnose_run(run: RunRecord, log: str) -> RunRecord:
    """Return `run` with its `causes`, the most likely first."""
    message = run.message or ""
    causes = [
        cause
        for cause in (find_causes(log) if run.status == "fail" else ())
        # The CUDA runtime reports an absent driver as insufficient, and a CPU run needs none.
        if not (run.target == CPU and cause.cause == "driver-too-old")
    ]
    if run.build_failed and re.search(r"[\d)]: (fatal |catastrophic )?error", message):
        causes.append(create_cause("compile-error", message, 0.6))
    elif run.build_failed:
        causes.append(create_cause("build-failed", message, 0.3))
    if message.startswith(ALL_SKIPPED_MESSAGE):
        causes.append(create_cause("tests-skipped", message, 1))
    if message.startswith(SHADOWED_MESSAGE):
        causes = [create_cause("stack-bypassed", message, 1)]
    return replace(run, causes=tuple(sorted(causes, key=lambda cause: -cause.likelihood)))
