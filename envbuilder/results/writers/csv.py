"""results.csv, which has one row for each result."""

import csv
import io
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from envbuilder.results.table import Result, Table
from envbuilder.util.redaction import format_single_line

_COLUMNS: dict[str, Callable[[Result], object]] = {
    "stack": lambda result: result.stack.name,
    "workload": lambda result: result.planned.workload,
    "arch": lambda result: result.planned.arch,
    "state": lambda result: result.state_label,
    "gpu_run": lambda result: result.gpu and ("unproven" if result.state == "unknown" else result.gpu.record.status),
    "cpu_run": lambda result: result.cpu and result.cpu.record.status,
    "prediction": lambda result: result.planned.prediction and result.planned.prediction.verdict,
    "gpus": lambda result: result.device_names,
    "python": lambda result: result.stack.python,
    "cuda_built": lambda result: result.stack.cuda_built,
    "oldest_driver": lambda result: result.stack.oldest_driver,
    "cause": lambda result: result.causes[0].cause if result.causes else None,
    "blame": lambda result: result.causes[0].blame if result.causes else None,
    "reason": lambda result: result.reason,
    "expected": lambda result: result.planned.expected,
    "seconds": lambda result: (run := result.deciding_run) and run.record.seconds,
    "log": lambda result: (run := result.gpu or result.cpu) and run.log.as_posix(),
    "reproduce": lambda result: (run := result.gpu or result.cpu) and run.record.reproduce,
}


def format_csv(table: Table) -> str:
    output = io.StringIO()
    writer = csv.writer(output, quoting=csv.QUOTE_ALL)
    writer.writerow(_COLUMNS)
    writer.writerows([_format_field(get_value(result)) for get_value in _COLUMNS.values()] for result in table.results)
    return output.getvalue()


@lru_cache(maxsize=4096, typed=True)
def _format_field(value: object) -> str:
    """Format `value` as one line that no spreadsheet interprets as a formula."""
    if value is None:
        return ""
    text = format_single_line(str(value))
    return f"'{text}" if unicodedata.normalize("NFKC", text[:1]) in ("=", "+", "-", "@") else text
