"""The commands that run stacks, and that use their results or the store."""

from pathlib import Path
from typing import Annotated, Literal
lazy from contextlib import ExitStack

import typer
from typer import Argument, Option

from envbuilder.cli.options import (
    DEFAULT_SPEC_FILE,
    Archs,
    BaseImage,
    Gpus,
    Json,
    RuntimeChoice,
    SpecFile,
    Stacks,
    Tags,
    Workloads,
)
from envbuilder.cli.output import CommandResult, print_error, print_json, print_lines, print_warnings
lazy from envbuilder.cli.progress import show_progress
lazy from envbuilder.commands.doctor.command import DoctorOptions, run_doctor
lazy from envbuilder.commands.doctor.environment import read_environment
lazy from envbuilder.commands.export import export_results
lazy from envbuilder.commands.gc import clean_store
lazy from envbuilder.commands.pin.command import PinOptions, verify_pin, write_pin
lazy from envbuilder.commands.pin.image import ImageOptions
lazy from envbuilder.commands.plan import load_plan
lazy from envbuilder.commands.report import ReportOptions, run_report
lazy from envbuilder.commands.run import RunOptions
lazy from envbuilder.commands.sharding import run_shard
lazy from envbuilder.commands.shell import prepare_shell
lazy from envbuilder.errors import InputError
lazy from envbuilder.execution.run_context import RuntimeOptions
lazy from envbuilder.matrix.plan.planner import Selection
lazy from envbuilder.matrix.plan.shards import Shard
lazy from envbuilder.matrix.project.project import Project
lazy from envbuilder.matrix.spec.fields import Arch, ImageName, validate_option
lazy from envbuilder.matrix.spec.loader import load_spec
lazy from envbuilder.matrix.spec.secrets import read_declared_secrets
lazy from envbuilder.resolution.clients.index_urls import IndexUrls
lazy from envbuilder.results.document import format_json
lazy from envbuilder.results.table import Table
lazy from envbuilder.results.writers.grid import make_grid
lazy from envbuilder.results.writers.terminal import format_terminal_lines
lazy from envbuilder.util.sizes import parse_size

_MAX_LISTED_FILES = 10

Baseline = Annotated[
    Path | None, Option(metavar="PATH", help="Compare with these results or this report. Default: the previous run.")
]
BuildNetwork = Annotated[str | None, Option(metavar="NAME", help="The network for image builds.")]
CpuOnly = Annotated[bool, Option("--cpu-only", help="Use no GPU; run only the CPU reference jobs.")]
Images = Annotated[bool, Option("--images", help="Build and run complete images; do not mount the store.")]
RequireGpu = Annotated[
    list[str] | None, Option(metavar="NAME", help="Exit 3 unless everything ran on this GPU. Repeatable.")
]
ShareGpu = Annotated[bool, Option("--share-gpu", help="Use a GPU that another program is using, without waiting.")]


def run(
    spec_file: SpecFile = DEFAULT_SPEC_FILE,
    stacks: Stacks = None,
    tags: Tags = None,
    archs: Archs = None,
    workloads: Workloads = None,
    runtime: RuntimeChoice = None,
    base: BaseImage = None,
    images: Images = False,
    build_network: BuildNetwork = None,
    rerun: Annotated[bool, Option("--rerun", help="Also run the jobs that have a cached pass.")] = False,
    cpu_only: CpuOnly = False,
    share_gpu: ShareGpu = False,
    jobs: Annotated[int | None, Option(min=1, help="Concurrent CPU jobs. Default: one per core, up to 8.")] = None,
    baseline: Baseline = None,
    driver: Annotated[
        list[str] | None, Option(metavar="VERSION", help="Only the rows for this driver, or for none.")
    ] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Only this part of the selected stacks.")] = None,
    require_gpu: RequireGpu = None,
    slurm: Annotated[
        bool | None, Option("--slurm/--local", help="On the cluster, or on this machine. Default: the spec's.")
    ] = None,
    as_json: Json = False,
) -> CommandResult:
    """Lock, install and run the matrix, and report the table."""
    plan = load_plan(spec_file)
    required_archs = _parse_archs(require_gpu, "--require-gpu")
    parsed_shard = Shard.parse(shard) if shard else None
    options = RunOptions(
        Selection(stacks or (), _parse_archs(archs, "--arch"), workloads or (), tags or (), driver or ()),
        RuntimeOptions(runtime, base, images, build_network),
        rerun=rerun,
        cpu_only=cpu_only,
        cpu_jobs=jobs,
        baseline=baseline,
        slurm=slurm,
        share_gpu=share_gpu,
    )
    with show_progress() as progress:
        table = run_shard(Project(spec_file), plan, options, parsed_shard, required_archs, progress)
    return _print_table(table, as_json=as_json)


def report(
    directories: Annotated[list[Path] | None, Argument(metavar="[RESULTS_DIR]...", help="Default: results/")] = None,
    spec_file: SpecFile = DEFAULT_SPEC_FILE,
    baseline: Baseline = None,
    require_gpu: RequireGpu = None,
    require_runners: Annotated[
        bool, Option("--require-runners", help="The same for each GPU that has a CI runner.")
    ] = False,
    tag: Annotated[list[str] | None, Option(metavar="NAME", help="Require only the rows with this tag.")] = None,
    as_json: Json = False,
) -> CommandResult:
    """Merge saved results, and write them to report/."""
    options = ReportOptions(
        result_directories=directories or (),
        baseline=baseline,
        required_archs=_parse_archs(require_gpu, "--require-gpu"),
        require_runners=require_runners,
        tags=tag or (),
    )
    return _print_table(run_report(spec_file, options), as_json=as_json)


def export(
    output_directory: Annotated[Path, Argument(metavar="DIR", help="A new or empty directory.")],
    spec_file: SpecFile = DEFAULT_SPEC_FILE,
) -> None:
    """Copy results/ to DIR, redacted and without the files that your commands wrote."""
    secrets = read_declared_secrets(load_spec(spec_file))
    skipped = export_results(Project(spec_file).results_directory, output_directory, secrets)
    typer.echo(f"Wrote the redacted results to {output_directory}.")
    for path in skipped[:_MAX_LISTED_FILES]:
        typer.echo(f"Skipped {str(path)!r}: it is not a valid record or the log of one.")
    if len(skipped) > _MAX_LISTED_FILES:
        typer.echo(f"Skipped {len(skipped) - _MAX_LISTED_FILES} more files.")


def pin(
    spec_file: SpecFile = DEFAULT_SPEC_FILE,
    gpus: Gpus = None,
    workloads: Workloads = None,
    stack: Annotated[str | None, Option(help="This stack, instead of the newest that passed.")] = None,
    accept: Annotated[Literal["predicted"] | None, Option(help="Allow a stack that is only predicted to work.")] = None,
    results: Annotated[list[Path] | None, Option(metavar="DIR", help="Results to merge. Default: results/")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The output directory.")] = None,
    verify: Annotated[Path | None, Option(metavar="DIR", help="Rebuild and check an existing pin.")] = None,
    base: BaseImage = None,
    build_network: BuildNetwork = None,
    tag: Annotated[str | None, Option(metavar="IMAGE", help="Tag the image after it is checked.")] = None,
    push: Annotated[bool, Option("--push", help="Push the tagged image.")] = False,
    cpu_only: CpuOnly = False,
    as_json: Json = False,
) -> None:
    """Write the newest stack that passed on your GPUs to a standalone directory."""
    if push and not tag:
        raise InputError("--push needs --tag, the name to push the image under.")
    plan = load_plan(spec_file) if spec_file.is_file() or not verify else None
    image_options = ImageOptions(
        base and validate_option(ImageName, base, "--base"),
        build_network,
        tag and validate_option(ImageName, tag, "--tag"),
        push,
        cpu_only,
        IndexUrls(plan.spec.indexes if plan else {}),
    )
    with show_progress() as progress:
        if verify:
            record = verify_pin(verify, spec_file, plan.spec.workloads if plan else {}, image_options, progress)
        elif plan and gpus and out:
            archs = list(dict.fromkeys(_parse_archs(gpus, "--gpu")))
            options = PinOptions(archs, workloads or (), stack, accept is not None, results or ())
            record = write_pin(Project(spec_file), plan, options, out, image_options, progress)
        else:
            raise InputError("pin needs --gpu NAME and --out DIR, or --verify DIR.")
    if as_json:
        print_json(record.model_dump(mode="json"))
        return
    evidence = "is based on PREDICTIONS for" if record.predicted else "passed"
    scope = f"{', '.join(record.workloads)} on {', '.join(record.archs)}"
    print_lines([f"{verify or out}: {record.stack}, which {evidence} {scope}.", record.image.summary])


def doctor(
    command: Annotated[list[str] | None, Argument(metavar="[-- COMMAND]", help="Run this instead.")] = None,
    interpreter: Annotated[str | None, Option(metavar="PATH", help="Default: the python on PATH.")] = None,
    workloads: Workloads = None,
    gpus: Gpus = None,
    cpu_only: CpuOnly = False,
    timeout: Annotated[int, Option(min=1, max=604800, help="Seconds for each run.")] = 600,
    gpu_wait: Annotated[int, Option(min=0, help="Seconds to wait for a GPU that is in use.")] = 60,
    share_gpu: ShareGpu = False,
    as_json: Json = False,
) -> CommandResult:
    """Analyze an existing environment, and run the workloads or a command in it."""
    archs = _parse_archs(gpus, "--gpu")
    environment = read_environment(interpreter)
    options = DoctorOptions(environment, command or (), workloads or (), archs, cpu_only, timeout, gpu_wait, share_gpu)
    with show_progress() as progress:
        progress.log_message(f"Python {environment.version} at {environment.python}.")
        table = run_doctor(options, progress)
    return _print_table(table, as_json=as_json)


def shell(
    stack: Annotated[str, Argument(help="A row of the table.")],
    command: Annotated[list[str] | None, Argument(metavar="[-- COMMAND]", help="Run this instead of bash.")] = None,
    spec_file: SpecFile = DEFAULT_SPEC_FILE,
    workload: Annotated[str | None, Option(help="Use this workload's variables, data, network and GPU count.")] = None,
    arch: Annotated[str | None, Option(help="The GPU to use. Default: the first.")] = None,
    cpu_only: CpuOnly = False,
    runtime: RuntimeChoice = None,
    base: BaseImage = None,
    images: Images = False,
    build_network: BuildNetwork = None,
) -> CommandResult:
    """Open a shell in a stack, with the same environment as its jobs."""
    selection = Selection([stack], [arch] if arch else [], [workload] if workload else [])
    options = RuntimeOptions(runtime, base, images, build_network)
    project, plan = Project(spec_file), load_plan(spec_file)
    with ExitStack() as exit_stack:
        with show_progress() as progress:
            engine, process_spec = prepare_shell(
                project, plan, selection, command or (), options, cpu_only, exit_stack, progress
            )
        return CommandResult(engine.attach(process_spec))


def _parse_max_size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def gc(
    older_than: Annotated[float | None, Option(min=0, metavar="DAYS", help="Remove entries unused that long.")] = None,
    max_size: Annotated[
        int | None,
        Option(parser=_parse_max_size, metavar="SIZE", help="Evict the least recently used down to SIZE, e.g. 50GB."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would be removed.")] = False,
) -> None:
    """Empty the store, or reduce it to a limit. Entries in use are kept."""
    for line in clean_store(older_than, max_size, dry_run=dry_run):
        typer.echo(line)


def _parse_archs(gpu_names: list[str] | None, option: str) -> list[str]:
    return [validate_option(Arch, name, option) for name in gpu_names or ()]


def _print_table(table: Table, *, as_json: bool) -> CommandResult:
    if as_json:
        print(format_json(table))
        print_warnings(table.list_warnings())
        for reason in dict.fromkeys(result.reason for result in table.results if result.state == "error"):
            print_error(reason or "")
    else:
        print_lines(["", *format_terminal_lines(make_grid(table))])
    return CommandResult(table.exit_status, frozenset(result.state for result in table.results))
