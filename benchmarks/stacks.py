"""The comparison of the contenders: several stacks from empty caches, and then one more."""

import copy
import json
import os
import statistics
from argparse import Namespace
from collections import defaultdict, deque
from contextlib import ExitStack
from pathlib import Path

import docker

from benchmarks.contenders import BuildKit, Envbuilder, Nox, Scenario, format_matrix
from benchmarks.measure import ENVBUILDER, format_goal, format_seconds, format_table, log_message, read_output
from envbuilder.resolution.clients.clients import open_clients
from envbuilder.resolution.model import Lock
from envbuilder.store.extraction.package_urls import locate_package
from envbuilder.store.installer import Installer
from envbuilder.store.store import Store
from envbuilder.util.download import download_package
from envbuilder.util.sizes import format_size

CONTENDERS = {"envbuilder": Envbuilder, "nox": Nox, "buildkit": BuildKit}


def compare_contenders(options: Namespace, directory: Path) -> str:
    *first, last = options.versions
    scenario = _create_scenario(options, directory)
    trials: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(options.rounds):
        for key in options.contenders:
            contender = CONTENDERS[key](scenario, directory / key)
            try:
                contender.prepare()
                measurements = {
                    "cold": contender.measure_seconds([], first),
                    "more": contender.measure_seconds(first, [last]),
                }
                if isinstance(contender, Envbuilder):
                    measurements |= {
                        "same": contender.measure_seconds(options.versions, []),
                        "memory": contender.peak_memory,
                    }
                measurements["disk"] = contender.measure_disk_bytes()
            finally:
                contender.clean_up()
            summary = ", ".join(f"{case} {_format_value(case, value)}" for case, value in measurements.items())
            log_message(f"{contender.name}: {summary}")
            for case, value in measurements.items():
                trials[key, case].append(value)
    medians = {trial: statistics.median(values) for trial, values in trials.items()}
    title = f"{options.package} {', '.join(first)}, then {last}; Python {options.python}; {os.cpu_count()} cores"
    heading = ["case", *(CONTENDERS[key].name for key in options.contenders), "goals"]
    cases = {
        "cold": f"{len(first)} stacks, empty caches",
        "more": "one more version",
        "disk": "disk after both",
        "same": "nothing changed",
        "memory": "peak memory",
    }
    rows = [
        [
            name,
            *(_format_value(case, medians.get((key, case))) for key in options.contenders),
            _format_goals(case, medians),
        ]
        for case, name in cases.items()
    ]
    return f"{title}; median of {options.rounds}\n\n{format_table(heading, rows)}"


def _create_scenario(options: Namespace, directory: Path) -> Scenario:
    """Lock the stacks in advance, so that every contender gets the same wheels and the same Python."""
    engine = docker.from_env()
    if not engine.images.list(options.base):
        engine.images.pull(options.base)
    if "buildkit" in options.contenders:  # fail early if the client does not support BuildKit
        dockerfile = f"FROM {options.base}\nLABEL trial={directory.name}"
        image_id = read_output(
            [options.client, "build", "--quiet", "-"], directory, {"DOCKER_BUILDKIT": "1"}, dockerfile
        )
        engine.images.remove(image_id.strip(), noprune=True)
    (project := directory / "set-up").mkdir()
    (project / "matrix.yaml").write_text(format_matrix(options.package, options.versions, options.python))
    os.environ["ENVBUILDER_CACHE"] = str(project / "store")
    names = [stack["name"] for stack in json.loads(read_output([*ENVBUILDER, "plan", "--json"], project))["stacks"]]
    read_output([*ENVBUILDER, "lock"], project)
    locks = [Lock.load(project / "stacks" / name / "lock.json") for name in names]
    requirements = {
        version: [f"{wheel.name}=={wheel.version}" for wheel in lock.wheels]
        for version, lock in zip(options.versions, locks, strict=True)
    }
    with ExitStack() as exit_stack, open_clients() as clients:
        installer = Installer(Store(project / "store"), clients, exit_stack)
        interpreter = installer.install_stack("python", copy.replace(locks[0], wheels=()))
        # Warm the mirror's cache, so that the first contender is not at a disadvantage.
        for wheel in {wheel for lock in locks for wheel in lock.wheels}:
            deque(download_package(clients.index, locate_package(clients, wheel)), maxlen=0)
    code = options.code or f"import {options.package.replace('-', '_')}"
    fields = (options.python, options.base, options.client, options.build_network)
    return Scenario(options.package, code, *fields, interpreter, requirements)


def _format_value(case: str, value: float | None) -> str:
    return "" if value is None else format_size(value) if case in ("disk", "memory") else format_seconds(value)


def _format_goals(case: str, medians: dict[tuple[str, str], float]) -> str:
    envbuilder, buildkit, nox = (medians.get((key, case)) for key in ("envbuilder", "buildkit", "nox"))
    goals = []
    if envbuilder and buildkit and case in ("cold", "more"):
        required, target = (2, 3) if case == "cold" else (2.5, 4)
        speedup = buildkit / envbuilder
        verdicts = format_goal(f"must {required}x", speedup >= required)
        verdicts += f", {format_goal(f'aim {target}x', speedup >= target)}"
        goals.append(f"{speedup:.1f}x as fast as BuildKit ({verdicts})")
    if envbuilder and nox and case in ("cold", "more"):
        verdicts = f"{format_goal('must 1.2', envbuilder <= 1.2 * nox)}, {format_goal('aim under 1', envbuilder < nox)}"
        goals.append(f"{envbuilder / nox:.2f} of nox's time ({verdicts})")
    if envbuilder and buildkit and case == "disk":
        goals.append(f"{envbuilder / buildkit:.0%} of BuildKit's ({format_goal('40%', envbuilder <= 0.4 * buildkit)})")
    if envbuilder and case in ("same", "memory"):
        goals.append(
            format_goal("under 2 s", envbuilder < 2)
            if case == "same"
            else format_goal("under 500 MB", envbuilder < 500e6)
        )
    return "; ".join(goals)
