"""Combine a step's events and the supervisor's own observations into the evidence that envbuilder evaluates."""

import contextlib
import glob
import json
import os
import re
import sys
from typing import Any, Dict, Iterable, Iterator, List, Set, Tuple

from envbuilder_events import read_text
from envbuilder_gpu import filter_cuda_libraries
from envbuilder_imports import find_distribution
from envbuilder_status import iterate_failed_lineages

Event = Dict[str, Any]
_PYTHON_BINARY = re.compile(r"/(lib)?python[\d.]+\w?(\.so[\d.]*)?$")
# These create a CUDA context at start-up, even if they then compute on the CPU.
_EAGER_LIBRARIES = ("tensorflow", "jaxlib", "xla_cuda", "libtorch")
_SEVERITY = {"started": 0, "skipped": 1, "xfailed": 1, "passed": 1, "failed": 2}


class InstalledStack:
    """The stack that runs this process, as a step begins. A user's own environment has no site directory here."""

    def __init__(self, job: Dict[str, Any]) -> None:
        prefix = os.path.dirname(os.path.dirname(sys.executable))
        site_directory = "{}/lib/python{}.{}/site-packages".format(os.path.realpath(prefix), *sys.version_info)
        self.site_directory = site_directory if job["isolated"] else ""
        self.checks_origins = bool(job["isolated"] and job["checks_origins"])
        workloads_directory = os.path.abspath(os.path.join(__file__, "../../.."))
        directories = [prefix, workloads_directory, *filter(None, os.environ.get("ENVBUILDER_BUILT", "").split(":"))]
        self.trusted_directories = sorted({*directories, *map(os.path.realpath, directories)})
        self.initial_distributions = self.list_distributions()

    def get_settings(self) -> Dict[str, Any]:
        return {name: getattr(self, name) for name in ("site_directory", "checks_origins", "trusted_directories")}

    def list_distributions(self) -> Set[Tuple[str, str, int]]:
        """Return each distribution's name, version and time of installation."""
        files = glob.glob(glob.escape(self.site_directory) + "/*-*.dist-info/METADATA") if self.checks_origins else []
        stems = {file: file.split("/")[-2][: -len(".dist-info")].partition("-") for file in files}
        return {(name, version, os.stat(file).st_mtime_ns) for file, (name, _, version) in stems.items()}

    def find_replaced_distributions(self) -> Iterator[Event]:
        """Yield the distributions that the step changed, which is possible if the stack is part of an image."""
        present = self.list_distributions()
        versions = {name: version for name, version, _ in present}
        for name, locked_version, _ in sorted(self.initial_distributions - present):
            yield _make_shadow_event(name, locked_version, versions.get(name), self.site_directory)

    def find_shadowed_libraries(self, files: Iterable[str]) -> Iterator[Event]:
        """Yield the first foreign copy of a locked library in `files`, even if no observed import loaded it."""
        trusted_prefixes = tuple(f"{directory}/" for directory in self.trusted_directories)
        for file in sorted(files) if self.checks_origins else ():
            root, separator, relative_path = file.rpartition("-packages/")
            is_foreign_library = separator and ".so" in relative_path and not file.startswith(trusted_prefixes)
            if is_foreign_library and os.path.isfile(f"{self.site_directory}/{relative_path}"):
                name, locked_version = find_distribution(self.site_directory, relative_path)
                version = find_distribution(f"{root}-packages", relative_path)[1]
                yield _make_shadow_event(name or relative_path, locked_version, version, f"{root}-packages")
                return


def _make_shadow_event(name: str, locked_version: Any, version: Any, directory: str) -> Event:
    return {"distribution": name, "locked_version": locked_version, "version": version, "directory": directory}


def summarize_step(
    directory: str, stack: InstalledStack, files_by_pid: Dict[int, Set[str]], stopped_pids: Set[int]
) -> Dict[str, Any]:
    """`files_by_pid` has the files seen mapped into each process, and `stopped_pids` those that outlived the step."""
    events: Dict[str, List[Event]] = {}
    for line in read_text(os.path.join(directory, "events.jsonl")).splitlines():
        with contextlib.suppress(ValueError):  # a killed process may leave half a line
            event = json.loads(line)
            events.setdefault(event["kind"], []).append(event)
    failed_lineages = iterate_failed_lineages(directory, stopped_pids)
    events["unfinished"] = [{"kind": "unfinished", "lineage": lineage} for lineage in failed_lineages]
    exits = events.pop("exit", [])
    in_stack = [event for event in exits if event["in_stack"]]
    installer_pids = {event["pid"] for event in exits if event["is_installer"]}
    files = {file for pid, mapped in files_by_pid.items() if pid not in installer_pids for file in mapped}
    libraries = {library for event in exits for library in event["libraries"]}.union(filter_cuda_libraries(files))
    return {
        # A Python that does not use the stack's packages proves nothing about them.
        "other_python": exits[0]["python"] if exits and not in_stack else None,
        "gpu_use": [use for event in in_stack for use in event["gpu_use"]] + _find_native_gpu_use(files_by_pid),
        "libraries": sorted(libraries),
        "shadowed": [
            *events.pop("shadowed", []),
            *stack.find_replaced_distributions(),
            *stack.find_shadowed_libraries(files | libraries),
        ],
        "tests": _merge_test_events(events.pop("test", []), events.pop("suite", [])),
        "python_exits": list(
            {event["pid"]: {"pid": event["pid"], "failed": event["failed"]} for event in exits}.values()
        ),
        "events": [event for same_kind in events.values() for event in same_kind[:1000]],
    }


def _find_native_gpu_use(files_by_pid: Dict[int, Set[str]]) -> List[Event]:
    """Find GPU use by programs other than Python. The driver maps /dev/nvidia-uvm only to create a context."""
    for files in files_by_pid.values():
        names = " ".join(files)
        is_excluded = any(name in names for name in _EAGER_LIBRARIES) or any(map(_PYTHON_BINARY.search, files))
        if "/dev/nvidia-uvm" in files and "libcuda.so" in names and not is_excluded:
            return [{"arch": None, "evidence": "a process held a CUDA context"}]
    return []


def _merge_test_events(events: List[Event], suites: List[Event]) -> List[Event]:
    """Return one entry for each run of a test. A run that has several outcomes, as with a teardown, keeps the worst."""
    runs: List[Event] = []
    runs_by_test: Dict[Tuple[str, str], List[Event]] = {}
    for event in events:
        earlier = runs_by_test.setdefault((event["suite"], event["name"]), [])
        if event["outcome"] == "started" or not earlier:
            earlier.append(event)
            runs.append(event)
            continue
        run = next((run for run in earlier if run["outcome"] == "started"), earlier[-1])
        if _SEVERITY[event["outcome"]] > _SEVERITY[run["outcome"]]:
            run.update(event)
    for run in runs:
        if run["outcome"] == "started":
            run.update(outcome="failed", message="The process ended during this test.")
    if suites and not runs:
        runs = [{"suite": "", "name": suites[0]["runner"], "outcome": "skipped", "message": "No test was found."}]
    return runs
