"""The text output of `plan`, `check`, `suggest`, `explain` and `inspect`."""

from collections.abc import Iterator

from typer import style

lazy from envbuilder.analysis.binaries.model import PackageFacts
lazy from envbuilder.analysis.diagnosis.cause import get_cause_definition
lazy from envbuilder.analysis.prediction.kernels import format_targets
lazy from envbuilder.commands.check.command import CheckResult
lazy from envbuilder.commands.explain import ExplainResult
lazy from envbuilder.commands.plan import PlanSummary
lazy from envbuilder.commands.suggest.command import SuggestResult

_VERDICT_COLORS = {"works": "green", "slow-start": "yellow", "at-risk": "yellow", "fails": "red"}
_NO_CAUSES = "Nothing in this log is recognised as a cause of failure. If the job failed, include its whole output."


def format_plan(summary: PlanSummary) -> Iterator[str]:
    archs_by_stack: dict[str, list[str]] = {name: [] for name in summary.stacks}
    for name, arch, exclusion_reason in summary.cells:
        if not exclusion_reason:
            archs_by_stack[name].append(arch)
    width = max(map(len, archs_by_stack))
    for name, archs in archs_by_stack.items():
        yield f"{name.ljust(width)}  {' '.join(archs) or 'excluded'}"
    cell_count = sum(map(len, archs_by_stack.values()))
    yield f"stacks: {len(archs_by_stack)}; cells: {cell_count}; workloads: {', '.join(summary.workloads)}"


def format_check_result(result: CheckResult) -> Iterator[str]:
    resolved, binaries = result.resolved, result.resolved.binaries
    if binaries:
        python = [f"Python {resolved.python}"] if resolved.python else []
        yield ", ".join(map(str, [*result.local_packages, *resolved.builds, *python]))
        yield ""
    yield from _format_verdicts(result)
    yield ""
    yield from result.notes
    yield from (f"Evaluated with {repair.requirement}: {repair.reason}." for repair in resolved.repairs)
    if binaries:
        if binaries.oldest_driver:
            yield f"It needs driver {binaries.oldest_driver} and glibc {binaries.oldest_glibc}, or later."
        yield "This is a prediction from the binaries; nothing was run."
    for index, fix in enumerate(result.list_fixes()):
        yield f"{'And' if index else 'Suggested fix'}: {fix}"


def _format_verdicts(result: CheckResult) -> Iterator[str]:
    """Yield every reason for a single GPU, or one line for each of several GPUs."""
    labels = []
    for name, prediction in result.predictions:
        label = name if name == prediction.arch else f"{name} ({prediction.arch})"
        labels.append(f"{label}, driver {prediction.driver}" if prediction.driver else label)
    for label, (_, prediction) in zip(labels, result.predictions, strict=True):
        color = _VERDICT_COLORS.get(prediction.verdict)
        if len(labels) > 1:
            verdict = style(prediction.verdict.ljust(10), fg=color, bold=True)
            yield f"{label.ljust(max(map(len, labels)))}  {verdict}  {prediction.reasons[0].detail}"
            continue
        yield f"{label}: {style(prediction.verdict, fg=color, bold=True)}"
        for reason in prediction.reasons:
            yield f"  {reason.detail}"
            yield style(f"    {reason.evidence}", dim=True)


def format_suggest_result(result: SuggestResult) -> Iterator[str]:
    titled = [(f"{number}.", suggestion) for number, suggestion in enumerate(result.suggestions, 1)]
    if result.cpu_only:
        titled.append(("For the CPU only, with a smaller change:", result.cpu_only))
    for title, suggestion in titled:
        yield f"{title} " + ", ".join([*map(str, suggestion.lock.builds), f"Python {suggestion.python}"])
        yield from (f"   {line}" for line in suggestion.compute_diff() or ["No change is needed."])
        yield f"   {suggestion.verification.detail if suggestion.verification else 'Predicted to work; not run.'}"
        yield f"   $ {suggestion.format_install_command()}"
        yield ""
    for suggestion in result.rejected:
        detail = suggestion.verification and suggestion.verification.detail
        yield f"Failed verification: {' '.join(suggestion.packages)}. {detail}"
    yield from result.notes


def format_explain_result(result: ExplainResult) -> str:
    paragraphs = [
        f"{cause.cause} (blame: {cause.blame}, likelihood {cause.likelihood:.2f})\n"
        f"  {get_cause_definition(cause.cause).meaning}\n"
        f"  seen: {cause.evidence}\n"
        f"  fix:  {cause.fix}"
        for cause in result.causes
    ]
    return "\n\n".join([*(paragraphs or [_NO_CAUSES]), *result.notes])


def format_package_facts(facts: PackageFacts) -> Iterator[str]:
    cuda = f"CUDA {facts.cuda}" if facts.cuda else "no CUDA"
    yield f"{facts.name}: shared libraries: {len(facts.libraries)}, {cuda}"
    for library in facts.libraries:
        if library.code or len(facts.libraries) == 1:
            yield f"{library.path}: glibc {library.glibc or 'any'}; needs {', '.join(library.needs) or 'nothing'}"
            for code in sorted(library.code, key=lambda code: -code.size):
                yield f"  {code.count:5} x {code.size / 1e6:7.2f} MB  {format_targets(code.targets)}"
    yield from (f"{compiler.path}: {compiler.kind} of CUDA {compiler.cuda}" for compiler in facts.compilers)
