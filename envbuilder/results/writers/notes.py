"""The notes below the grid: each reason once, the failures grouped by cause, and the changes."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement

from envbuilder.analysis.prediction.model import format_suggest_command
from envbuilder.facts.recipes import find_recipe
from envbuilder.results.records import CPU, RunRecord, TestRecord
from envbuilder.results.table import Result, StackChange, Table, format_names, group_results
from envbuilder.util.redaction import strip_control_characters

_STATE_ORDER = ["n/a", "tests", "needs GPU", "~slow-start", "~at-risk", "~fails", "unknown", "fail", "error"]
# The words of a `run` command that `shell` does not take.
_RUN_ONLY_OPTIONS = ("--stack", "--rerun", "--slurm", "--local", "--share-gpu")


@dataclass(frozen=True)
class ReportNote:
    state: str
    subject: str
    reason: str
    # Commands and paths of this machine, which only the terminal shows.
    hints: Sequence[str] = ()


class _SubjectFormatter:
    """Names a group of `results`, and omits an axis that the group covers completely."""

    def __init__(self, results: Sequence[Result]) -> None:
        self._by_stack = group_results(results, lambda result: result.stack.name)
        self._archs = {result.planned.arch for result in results}

    def format_subject(self, group: Sequence[Result]) -> str:
        stacks, workloads, archs = zip(*(result.key for result in group), strict=True)
        axes = [stacks]
        if set(workloads) != {result.planned.workload for result in self._by_stack[stacks[0]]}:
            axes.append(workloads)
        if set(archs) != self._archs:
            axes.append(archs)
        return " / ".join(map(format_names, axes))


def make_notes(table: Table) -> list[ReportNote]:
    formatter = _SubjectFormatter(table.results)
    by_reason = defaultdict(list)
    for result in table.results:
        for state_and_reason in _list_reasons(result):
            by_reason[state_and_reason].append(result)
    notes = []
    for (state, reason), group in by_reason.items():
        hints = _list_suggested_fixes(group) if state == "~fails" else []
        notes.append(ReportNote(state, formatter.format_subject(group), strip_control_characters(reason), hints))
    failures = (result for result in table.results if result.state == "fail")
    by_cause = group_results(failures, lambda result: result.causes[0].cause if result.causes else None)
    notes += [_make_failure_note(group, formatter) for group in by_cause.values()]
    notes.sort(key=lambda note: _STATE_ORDER.index(note.state))
    for key, group in group_results(table.results, lambda result: result.key).items():
        if len(group) > 1:
            lines = [f"{result.state} on {device.label}" for result in group for device in result.devices]
            notes.append(ReportNote("differs", " / ".join(key), strip_control_characters("\n".join(lines))))
    return [*notes, *map(_make_change_note, table.changes)]


def _list_reasons(result: Result) -> Iterator[tuple[str, str]]:
    """Yield the state and the text of each note that includes `result`, except the note for its failure."""
    if result.reason and result.state != "fail":
        yield "unknown" if result.is_predicted else result.state, result.reason
    if result.cpu and not result.gpu and result.cpu.record.causes:
        cause = result.cpu.record.causes[0]
        if cause.cause == "gpu-only-op-on-cpu":
            yield "needs GPU", f"{cause.evidence}\nfix: {cause.fix}"
        elif cause.cause == "tests-skipped" and result.state != "fail":
            yield "needs GPU", cause.evidence
    if (run := result.gpu or result.cpu) and (tests := run.record.tests) and run.record.status == "pass":
        yield "tests", f"On the {'GPU' if result.gpu else 'CPU'}: {_count_outcomes(tests)}.{_describe_skips(tests)}"
    if result.state != "works" and (prediction := result.planned.prediction) and result.is_predicted:
        # Without the architecture's name, the same text groups all the columns that it applies to.
        yield result.state_label, prediction.reasons[0].detail.replace(result.planned.arch, "that architecture")


def _make_change_note(change: StackChange) -> ReportNote:
    lines = []
    for label, cells in (("broke", change.broke), ("fixed", change.fixed)):
        if cells:
            archs = sorted((cell.arch for cell in cells), key=lambda arch: (len(arch), arch))
            lines.append(f"{label}: {format_names(cell.workload for cell in cells)} on {format_names(archs)}.")
    packages = ", ".join(
        f"{name} {versions.before or 'absent'} -> {versions.after or 'absent'}"
        for name, versions in change.packages.items()
    )
    return ReportNote("changed", change.stack, "\n".join([*lines, packages or "No package changed."]))


def _make_failure_note(group: Sequence[Result], formatter: _SubjectFormatter) -> ReportNote:
    """Describe failures that share their first cause, with the details of the first of them."""
    lines = []
    by_reason = group_results(group, lambda result: (result.reason, result.planned.expected))
    for (reason, expected), results in by_reason.items():
        lines.append(
            f"{formatter.format_subject(results)}: {reason}" + (f" (expected: {expected})" if expected else "")
        )
    first, title, hints = group[0], "no cause was recognised", []
    run = first.gpu or first.cpu
    if first.causes:
        cause, *other_causes = first.causes
        title = f"{cause.cause} (blame: {cause.blame})"
        if run and cause.evidence not in (first.reason or ""):
            lines.append(f"evidence: {cause.evidence}")
        lines.append(f"fix: {cause.fix}")
        if other_causes:
            lines.append(f"less likely: {format_names(other.cause for other in other_causes)}")
    if run:
        lines += _describe_steps_and_tests(run.record)
        hints = [f"log: {run.log}", f"reproduce: {run.record.reproduce}"]
        if shell_command := run.record.shell_command or _derive_shell_command(run.record.reproduce):
            hints.append(f"shell: {shell_command}")
    if first.causes and first.causes[0].blame == "environment":
        hints += _list_suggested_fixes(group)
    return ReportNote("fail", title, strip_control_characters("\n".join(lines)), hints)


def _describe_steps_and_tests(run: RunRecord) -> Iterator[str]:
    if len(run.steps) > 1:
        yield ", ".join(f"{step.name.rpartition(' ')[2]} {'ok' if step.passed else 'FAILED'}" for step in run.steps)
    failed = [test.name for test in run.tests if test.outcome == "failed"]
    if len(failed) > 1:
        yield f"{_count_outcomes(run.tests)}: {format_names(failed)}"


def _count_outcomes(tests: Sequence[TestRecord]) -> str:
    counts = Counter(test.outcome for test in tests)
    return ", ".join(f"{counts[name]} {name}" for name in ("passed", "skipped", "xfailed", "failed") if counts[name])


def _describe_skips(tests: Sequence[TestRecord]) -> str:
    skipped = [test for test in tests if test.outcome == "skipped"]
    skipped.sort(key=lambda test: not test.reports_missing_module)
    return f" Skipped for: {format_names(str(test.message) for test in skipped)}" if skipped else ""


def _derive_shell_command(reproduce: str) -> str | None:
    """Derive the command for a record of 0.1.0, which has the run's options only in `reproduce`."""
    if not reproduce.startswith("envbuilder run "):
        return None
    arguments = (word for word in shlex.split(reproduce)[2:] if word not in _RUN_ONLY_OPTIONS)
    return shlex.join(["envbuilder", "shell", *arguments])


def _list_suggested_fixes(group: Sequence[Result]) -> list[str]:
    """Return the `suggest` command for the first stack of `group`, if another stack could help."""
    stack = group[0].stack
    cells = [result.planned for result in group if result.stack is stack and result.planned.arch != CPU]
    predictions = [cell.prediction for cell in cells if cell.prediction]
    reasons = [prediction.reasons[0] for prediction in predictions]
    # No other stack adds an architecture to a package that is built from source.
    is_build_fault = all(reason.cause == "arch-not-built" and reason.package in stack.built for reason in reasons)
    if is_build_fault and 0 < len(predictions) == len(cells):
        return []
    if not any(find_recipe(Requirement(requirement).name) for requirement in stack.requirements):
        return []
    driver = predictions[0].driver if predictions else None
    command = format_suggest_command(stack.requirements, [cell.arch for cell in cells], driver, sources=stack.sources)
    return [f"suggested fix: {command}"]
