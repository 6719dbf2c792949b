"""The commands that need no spec, and that run on any operating system."""

from pathlib import Path
from typing import Annotated, cast
lazy import io
lazy from dataclasses import asdict

from typer import Argument, FileBinaryRead, Option

from envbuilder.cli.options import BaseImage, Gpus, Json, RuntimeChoice
from envbuilder.cli.output import CommandResult, print_json, print_lines
lazy from envbuilder.cli import text
lazy from envbuilder.cli.progress import show_progress
lazy from envbuilder.commands.check.command import run_check
lazy from envbuilder.commands.explain import explain_causes, read_causes
lazy from envbuilder.commands.inspection import inspect_path
lazy from envbuilder.commands.query import QueryOptions
lazy from envbuilder.commands.suggest.command import run_suggest
lazy from envbuilder.execution.run_context import RuntimeOptions

Requirements = Annotated[list[str] | None, Argument(metavar="[REQUIREMENT]...", help="Such as torch==2.8.0")]
Files = Annotated[
    list[Path] | None, Option("--requirement", "-r", metavar="FILE", help="Any file that init --from reads.")
]
Cuda = Annotated[str | None, Option(metavar="VERSION", help="Selects the CUDA build. Default: the one pip selects.")]
Driver = Annotated[str | None, Option(metavar="VERSION", help="The NVIDIA driver, such as 550.54.15.")]
Python = Annotated[str | None, Option(metavar="VERSION", help="Default: the newest that has builds.")]
Workload = Annotated[str | None, Option(help="Consider only the libraries that this built-in workload calls.")]
Sources = Annotated[
    list[str] | None, Option("--source", metavar="NAME", help="pypi, vendor or conda-forge, in order. Default: all.")
]


def check(
    requirements: Requirements = None,
    files: Files = None,
    gpus: Gpus = None,
    cuda: Cuda = None,
    driver: Driver = None,
    python: Python = None,
    workload: Workload = None,
    sources: Sources = None,
    as_json: Json = False,
) -> CommandResult:
    """Predict from the binaries whether packages, or a local wheel, work on a GPU. Needs no spec, GPU or install."""
    options = QueryOptions(requirements or (), files or (), gpus or (), driver, python, cuda, workload, sources or ())
    with show_progress() as progress:
        result = run_check(options, progress)
    if as_json:
        print_json(result.to_document())
    else:
        print_lines(text.format_check_result(result))
    return CommandResult(1 if result.worst_prediction.verdict == "fails" else 0)


def suggest(
    requirements: Requirements = None,
    files: Files = None,
    gpus: Gpus = None,
    driver: Driver = None,
    python: Python = None,
    workload: Workload = None,
    sources: Sources = None,
    verify: Annotated[bool, Option("--verify", help="Run the workloads on each in turn, until one passes.")] = False,
    runtime: RuntimeChoice = None,
    base: BaseImage = None,
    as_json: Json = False,
) -> CommandResult:
    """Find the smallest change that makes packages work on a GPU."""
    options = QueryOptions(
        requirements or (), files or (), gpus or (), driver, python, workload=workload, sources=sources or ()
    )
    with show_progress() as progress:
        result = run_suggest(options, progress, verify_with=RuntimeOptions(runtime, base) if verify else None)
    if as_json:
        print_json(result.to_document())
    else:
        print_lines(text.format_suggest_result(result))
    return CommandResult(0 if result.suggestions else 1)


def explain(
    file: Annotated[FileBinaryRead, Argument(metavar="FILE", help="A log or a traceback; - reads standard input.")],
    requirements: Requirements = None,
    files: Files = None,
    gpus: Gpus = None,
    cuda: Cuda = None,
    driver: Driver = None,
    python: Python = None,
    as_json: Json = False,
) -> None:
    """List the causes of the failure in a log, most likely first, each with its blame and a fix.

    Given the job's requirements and GPU, the causes are weighted by the prediction for their binaries.
    """
    # The log is read before the progress display starts, because it may be pasted into the terminal.
    causes = read_causes(cast(io.BufferedReader, file))
    options = QueryOptions(requirements or (), files or (), gpus or (), driver, python, cuda)
    with show_progress() as progress:
        result = explain_causes(causes, options, progress)
    if as_json:
        print_json(asdict(result))
    else:
        print_lines([text.format_explain_result(result)])


def inspect(
    path: Annotated[Path, Argument(exists=True, help="A shared library, a wheel or a directory.")],
    as_json: Json = False,
) -> None:
    """Show the GPU code in a file, and its dependencies. Nothing in it is run."""
    facts = inspect_path(path)
    print_lines([facts.model_dump_json()] if as_json else text.format_package_facts(facts))
