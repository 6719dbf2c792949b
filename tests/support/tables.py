"""Build tables directly from records, for tests of the published report. No workload runs."""

from envbuilder.analysis.diagnosis.cause import Cause
from envbuilder.analysis.prediction.model import Prediction, Reason
from envbuilder.results.diagnosis import diagnose_results
from envbuilder.results.records import CPU, Device, PlannedResult, RunRecord, StackRecord, StepRecord
from envbuilder.results.report import write_report
from envbuilder.results.table import Result, SavedRun, StackChange, Table, compute_state

TIMESTAMP = "2026-01-05T10:00:00.000+00:00"
RTX = Device(name="NVIDIA GeForce RTX 4060", driver="570.86.10")
L4 = Device(name="NVIDIA L4", driver="535.104.05")
ERROR_OUTPUT = "RuntimeError: no kernel image"


def make_stack(version, cuda="12.8", framework="torch", **fields):
    packages = {"python": "3.11.9", framework: version, "numpy": "1.26.4"}
    defaults = {"name": f"{framework}-{version}", "python": "3.11.9", "cuda_built": cuda, "packages": packages}
    return StackRecord(request_digest="r", lock_digest="l", **defaults | {"written": TIMESTAMP} | fields)


def make_run(stack, workload, target, outcome, device, output=ERROR_OUTPUT):
    """Return the record of a run whose `outcome` is pass, fail or unproven."""
    failed = outcome == "fail"
    return RunRecord(
        stack=stack.name,
        workload=workload,
        target=target,
        status="fail" if failed else "pass",
        message=output if failed else None,
        causes=[Cause(cause="arch-not-built", blame="environment", evidence=output, fix="Upgrade.")] if failed else [],
        runtime="host",
        device=device,
        gpu_evidence="a kernel ran" if device and outcome == "pass" else None,
        steps=[StepRecord(name=workload, passed=not failed, exit_description="exit status 1", seconds=1.25)],
        lock_digest="l",
        workload_digest=stack.workload_digests.get(workload, "w"),
        reuse_key="k",
        finished=stack.written,
        reproduce=f"envbuilder run --stack {stack.name} --workload {workload}",
    )


def make_change(stack, broken_workload, previous_numpy):
    broke = [{"workload": broken_workload, "arch": "sm_89"}]
    packages = {"numpy": {"before": previous_numpy, "after": stack.packages["numpy"]}}
    return StackChange(stack=stack.name, broke=broke, fixed=[], packages=packages)


class TableBuilder:
    def __init__(self, directory):
        self.log_directory, self.report_directory = directory / "results", directory / "report"
        self.log_directory.mkdir(parents=True)
        self.results = []
        self._run_count = 0

    def add_result(
        self, stack, workload="train", arch="sm_89", *, gpu=None, cpu=None, verdict=None, device=RTX, **fields
    ):
        """`gpu` and `cpu` are run outcomes, and `output` is the runs' log. Other `fields` are the `PlannedResult`'s."""
        output = fields.pop("output", ERROR_OUTPUT)
        if verdict:
            reason = Reason(
                verdict=verdict, cause="arch-not-built", package="torch", detail="Its code.", evidence="SASS"
            )
            fields["prediction"] = Prediction.from_reasons(arch, None, [reason])
        planned = PlannedResult(arch=arch, workload=workload, **fields)
        gpu_record = gpu and make_run(stack, workload, arch, gpu, device, output)
        cpu_record = cpu and make_run(stack, workload, CPU, cpu, None, output)
        runs = [record and SavedRun(record, self._write_log(output)) for record in (gpu_record, cpu_record)]
        state, reason = compute_state(stack, planned, gpu_record, cpu_record)
        self.results.append(Result(stack, planned, *runs, state, reason, (device,) if gpu else ()))

    def write_report(self, **table_fields):
        write_report(Table(diagnose_results(self.results), **table_fields), self.report_directory)
        return self.report_directory

    def _write_log(self, output):
        self._run_count += 1
        log = self.log_directory / f"{self._run_count}.log"
        log.write_text(output + "\n")
        return log
