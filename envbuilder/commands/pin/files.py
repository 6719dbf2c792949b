"""Render, write and hash the files of a pin."""

import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

import yaml

from envbuilder.commands.pin.record import Pin
from envbuilder.execution.runtimes.images import normalize_image_name
from envbuilder.execution.tasks import make_task
from envbuilder.matrix.spec.model import Workload
from envbuilder.resolution.environment import create_stack_environment
from envbuilder.resolution.lock_file import LOCK_FILE
from envbuilder.resolution.model import Lock
from envbuilder.resolution.render import render_files
from envbuilder.util.files import WORKLOADS_DIRECTORY, compute_digest, compute_file_digest, render_template

# By relative path: the text, or a file to copy.
type PinFiles = dict[str, str | Path]


def render_build_context(pin: Pin, lock: Lock, vendors: Mapping[str, str], wheels: Sequence[Path]) -> PinFiles:
    """Return the files that the image is built from."""
    workloads = {f"workloads/{file.name}": file.read_text("utf-8") for file in sorted(WORKLOADS_DIRECTORY.glob("*.py"))}
    rendered = render_files(pin.stack, lock, pin.base, vendors, pinned=True)
    built = {f"built/{wheel.name}": wheel for wheel in wheels}
    return {**rendered, **workloads, **built, LOCK_FILE: lock.model_dump_json(indent=1) + "\n"}


def render_install_files(pin: Pin, lock: Lock, vendors: Mapping[str, str]) -> dict[str, str]:
    """Return the README and the files that install the stack without a container."""
    image_name = normalize_image_name(pin.stack)
    pages = [f"--find-links {page}" for page in lock.get_page_urls(vendors)]
    conda = [f"{package.name}={package.version}={package.build}" for package in lock.conda]
    pip = [*(["pip"] if "pip" not in lock.packages else []), {"pip": ["-r requirements.txt"]}] if lock.wheels else []
    environment = {"name": image_name, "channels": ["conda-forge", "nodefaults"], "dependencies": [*conda, *pip]}
    variables = create_stack_environment(lock, PurePosixPath("$CONDA_PREFIX"), "$PATH")
    tasks = (
        make_task(name, Workload(), lock.get_attributes(), {}, "") for name in pin.workloads if name not in pin.commands
    )
    commands = [command for task in tasks for command in task.build_steps("python", on_gpu=True).values()]
    readme = render_template(
        "pin-README.md.j2",
        pin=pin,
        lock=lock,
        tag=image_name,
        example=" ".join(commands[0]).replace(str(WORKLOADS_DIRECTORY), "/opt/workloads") if commands else None,
        variables={key: value for key, value in variables.items() if key not in ("CONDA_PREFIX", "LANG")},
        spec_variables=[f"{name}={shlex.quote(value)}" for name, value in lock.request.env.items()],
        is_pip_only=not lock.supplied.conda
        and not lock.supplied.wheels
        and all(build.source != "conda-forge" for build in lock.builds),
    )
    return {
        "requirements.txt": "".join(f"{line}\n" for line in [*pages, *(wheel.requirement for wheel in lock.wheels)]),
        "environment.yml": yaml.safe_dump(environment, sort_keys=False),
        "README.md": readme,
    }


def compute_file_digests(files: PinFiles) -> dict[str, str]:
    return {
        name: compute_file_digest(content) if isinstance(content, Path) else compute_digest(content)
        for name, content in files.items()
    }


def list_copied_files(directory: Path) -> list[str]:
    """List the files in the subdirectories that the Dockerfile copies whole."""
    return sorted(
        file.relative_to(directory).as_posix()
        for pattern in ("workloads/*.py", "built/*")
        for file in directory.glob(pattern)
    )


def read_file_digest(file: Path) -> str | None:
    if not file.is_file():
        return None
    return compute_file_digest(file) if file.suffix == ".whl" else compute_digest(file.read_text("utf-8", "replace"))


def list_changed_files(directory: Path, pin: Pin) -> list[str]:
    changed = {name for name, expected in pin.files.items() if read_file_digest(directory / name) != expected}
    return sorted(changed | (set(list_copied_files(directory)) - pin.files.keys()))


def write_files(directory: Path, files: PinFiles) -> None:
    """Fill a new or empty directory."""
    for name, content in files.items():
        file = directory / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copyfile(content, file)
        else:
            file.write_text(content, "utf-8", newline="\n")
        file.chmod(0o644)  # an image keeps these modes, and runs as any user
    (directory / "workloads").chmod(0o755)
