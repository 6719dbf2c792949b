"""The duration of every command, through the command line and nox, on small and large matrices."""

import copy
import json
import statistics
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

from benchmarks.measure import (
    ENVBUILDER,
    NOX,
    format_goal,
    format_seconds,
    format_table,
    log_message,
    measure_command,
    read_output,
)
from envbuilder.matrix.plan.planner import create_plan
from envbuilder.matrix.spec.loader import load_spec
from envbuilder.resolution.lock_file import LOCK_FILE
from envbuilder.resolution.model import Lock
from envbuilder.results.records import STACK_FILE, RunRecord, StackRecord
from envbuilder.util.sizes import format_size

ARCHS = ["sm_60", "sm_61", "sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"]
DATA_FILE_COUNT = 200_000
LOG_LINE = "Epoch 1: loss 0.25, step 100 of 9000\n"
ERROR_LINE = "RuntimeError: CUDA error: no kernel image is available for execution on the device\n"


def time_commands(directory: Path, sizes: Sequence[int], repeat_count: int) -> str:
    env = {"ENVBUILDER_CACHE": str(directory / "store")}
    rows = []

    def add_timing(
        arguments: str, cwd: Path | Callable[[], Path], note: str = "", *, goal_seconds: float = 0, once: bool = False
    ) -> float:
        program = [*(NOX if arguments.startswith("nox") else ENVBUILDER), *arguments.removeprefix("nox").split()]
        timings = [
            measure_command(program, cwd() if callable(cwd) else cwd, env) for _ in range(1 if once else repeat_count)
        ]
        seconds, memory = (
            statistics.median(timing.seconds for timing in timings),
            max(timing.peak_memory for timing in timings),
        )
        goal = format_goal(f"under {format_seconds(goal_seconds)}", seconds < goal_seconds) if goal_seconds else ""
        rows.append([f"`{arguments}`{note}", format_seconds(seconds), format_size(memory), goal])
        log_message(" ".join(rows[-1]))
        return seconds

    counter = count()

    def create_empty_directory() -> Path:
        (empty_directory := directory / f"empty-{next(counter)}").mkdir()
        return empty_directory

    tiny = _create_project(directory / "tiny", 1)
    (directory / "small.log").write_text(LOG_LINE * 100 + ERROR_LINE)
    (directory / "large.log").write_text(LOG_LINE * (100_000_000 // len(LOG_LINE)) + ERROR_LINE)
    add_timing("--help", directory, goal_seconds=0.2)
    add_timing("schema", directory)
    add_timing("init", create_empty_directory)
    add_timing("explain small.log", directory)
    add_timing("explain large.log", directory, ", 100 MB")
    add_timing("check torch==2.4.1 --gpu H100", directory)
    add_timing("suggest torch==2.4.1 --gpu 5090 --source pypi", directory)
    add_timing("lock", tiny, ", one small stack, empty caches", once=True)
    add_timing("run --cpu-only", tiny, ", installing it", once=True)
    add_timing("run --cpu-only --rerun", tiny)
    add_timing("run --cpu-only", tiny, ", nothing changed", goal_seconds=2)
    add_timing("nox -s matrix -- --cpu-only", tiny, ", nothing changed", goal_seconds=2)
    add_timing("render --check", tiny)
    add_timing("report", tiny)
    [stack_directory] = directory.glob("store/stacks/*")
    add_timing("doctor --interpreter env/bin/python -- true", stack_directory)
    add_timing("inspect env/lib", stack_directory, ", the libraries of a Python")
    add_timing("gc --dry-run", directory)

    data_project = _create_project(directory / "data-project", 1, inputs=None)
    add_timing("run --cpu-only", data_project, ", a command without `inputs`")
    _write_data_files(data_project / "data")
    add_timing("run --cpu-only", data_project, f", the same beside {DATA_FILE_COUNT:,} new files", once=True)
    add_timing("run --cpu-only", data_project, ", the same again")

    baseline_seconds: dict[str, float] = {}
    for cell_count in sizes:
        large = _copy_results(_create_project(directory / f"cells-{cell_count}", cell_count // len(ARCHS)), tiny)
        if len(json.loads(read_output([*ENVBUILDER, "report", "--json"], large, env))["results"]) != cell_count:
            raise SystemExit("The report does not contain every cell, so its timing is invalid.")
        for arguments in ("plan", "report", "nox -l"):
            goal_seconds = (
                1.2 * cell_count / sizes[0] * baseline_seconds[arguments] if arguments in baseline_seconds else 2
            )
            baseline_seconds.setdefault(
                arguments, add_timing(arguments, large, f", {cell_count:,} cells", goal_seconds=goal_seconds)
            )
    return format_table(["command", "time", "memory", "goal"], rows)


def _create_project(directory: Path, stack_count: int, inputs: Sequence[str] | None = ()) -> Path:
    directory.mkdir()
    stacks = {f"s{index}": {"python": "3.11", "packages": ["six==1.16.0"]} for index in range(stack_count)}
    workloads = {"hello": {"run": "python -c 'import six'", "inputs": inputs}}
    spec = {"stacks": stacks, "arch": ARCHS, "runtime": "host", "workloads": workloads}
    (directory / "matrix.yaml").write_text(json.dumps(spec))
    (directory / "noxfile.py").write_text("from envbuilder.sessions import add_sessions\n\nadd_sessions()\n")
    return directory


def _write_data_files(directory: Path) -> None:
    for class_index in range(DATA_FILE_COUNT // 500):
        (class_directory := directory / str(class_index)).mkdir(parents=True)
        for index in range(500):
            (class_directory / f"{index}.txt").write_text(f"{class_index} {index}")


def _copy_results(project: Path, original: Path) -> Path:
    """Give each stack of `project` a copy of the lock and the records of the real run in `original`."""
    lock = Lock.load(original / "stacks/s0" / LOCK_FILE)
    stack = StackRecord.load(original / "results/s0" / STACK_FILE)
    [log] = original.glob("results/s0/*.log")
    run = RunRecord.load(log.with_suffix(".json"))
    for name in create_plan(load_spec(project / "matrix.yaml"), project / "matrix.yaml").stacks:
        lock.save(project / "stacks" / name / LOCK_FILE)
        copy.replace(stack, name=name).save(project / "results" / name / STACK_FILE)
        copy.replace(run, stack=name).save(project / "results" / name / log.with_suffix(".json").name)
        (project / "results" / name / log.name).write_bytes(log.read_bytes())
    return project
