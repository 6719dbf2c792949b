"""The `explain` command: the causes in a log, weighted by the prediction for the job's requirements and GPU."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

from envbuilder.analysis.diagnosis.cause import Cause
from envbuilder.analysis.diagnosis.log_file import read_log_chunks
from envbuilder.analysis.diagnosis.logs import find_causes_in_chunks
from envbuilder.commands.query import QueryOptions, find_target_gpus, parse_request
from envbuilder.errors import InputError
from envbuilder.util.progress import Progress
lazy from envbuilder.analysis.binaries.inspector import BinaryInspector
lazy from envbuilder.analysis.diagnosis.weighting import DiagnosisContext, weight_causes
lazy from envbuilder.analysis.prediction.model import format_suggest_command
lazy from envbuilder.analysis.prediction.stack_binaries import StackBinaries
lazy from envbuilder.commands.check.resolved_stack import ResolvedStack, resolve_stack
lazy from envbuilder.resolution.clients.clients import open_clients


@dataclass(frozen=True)
class ExplainResult:
    """The `explain --json` document."""

    causes: Sequence[Cause]
    notes: Sequence[str] = ()


def read_causes(log_file: io.BufferedReader) -> Sequence[Cause]:
    return find_causes_in_chunks(read_log_chunks(log_file, getattr(log_file, "name", "<stdin>")))


def explain_causes(causes: Sequence[Cause], options: QueryOptions, progress: Progress) -> ExplainResult:
    """Weight `causes` if `options` has requirements, a GPU or a driver. Otherwise return them unchanged."""
    request, notes = None, list[str]()
    if options.requirements or options.files:
        request, notes, _ = parse_request(options)
    elif not options.gpu_names and not options.driver:
        return ExplainResult(causes)
    gpus = find_target_gpus(options.gpu_names, options.driver)
    if len(gpus) > 1:
        raise InputError("A log comes from one GPU; name that one with --gpu.")
    arch, driver = (gpus[0].arch, gpus[0].driver) if gpus else ("cpu", None)
    resolved = ResolvedStack(StackBinaries.empty())
    if request:
        with open_clients() as clients:
            resolved = resolve_stack(request, clients, BinaryInspector(clients, progress))
    if resolved.resolution_error:
        return ExplainResult(causes, [*notes, f"The requirements were ignored: {resolved.resolution_error}"])
    context = DiagnosisContext(on_gpu=bool(gpus), prediction=resolved.predict_workload(arch, driver))
    causes = weight_causes(causes, context)
    if request and causes and causes[0].blame == "environment":
        archs = [gpu.arch for gpu in gpus]
        command = format_suggest_command(request.packages, archs, driver, request.python, request.explicit_sources)
        notes.append(f"Suggested fix: {command}")
    return ExplainResult(causes, notes)
