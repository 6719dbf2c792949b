"""Render a lock as a Dockerfile and the package lists that it installs."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts import loader as facts
from envbuilder.matrix.spec.fields import is_path
from envbuilder.matrix.spec.model import DEFAULT_BASE
from envbuilder.resolution.clients.index_urls import get_default_conda_channel, get_vendor_variable, join_page_url
from envbuilder.resolution.clients.uv import BUILD_WHEEL_ARGUMENTS
from envbuilder.resolution.environment import (
    ISOLATED_BUILD_ENVIRONMENT,
    add_built_packages,
    create_stack_environment,
    merge_environment,
)
from envbuilder.resolution.model import Lock, Wheel
from envbuilder.util.files import compute_digest, render_template

IMAGE_PREFIX = PurePosixPath("/opt/stack")
IMAGE_TOOLCHAIN = PurePosixPath("/opt/toolchain")
IMAGE_BUILT_PACKAGES = PurePosixPath("/opt/built")
RENDERED_FILE_NAMES = (
    "Dockerfile",
    "tools.txt",
    "toolchain.txt",
    "conda-cuda.txt",
    "conda.txt",
    "wheels-cuda.txt",
    "wheels.txt",
)
HEADER = "# Written by envbuilder from lock.json; edit matrix.yaml instead."


class _SdistBuild(NamedTuple):
    sdist: Wheel
    directory: str
    # Shell assignments.
    variables: str


def render_files(
    name: str, lock: Lock, base: str, vendors: Mapping[str, str], *, pinned: bool = False
) -> dict[str, str]:
    """Return the text of each file. `vendors` maps index names to URLs. `pinned` adds workloads and built wheels."""
    if lock.unavailable:
        return {}
    tools = facts.load_facts("tools")
    pages = sorted({(wheel.vendor, wheel.page) for wheel in lock.wheels if wheel.vendor})
    lists = defaultdict(list)
    for package in lock.conda:
        is_cuda = cuda_facts.is_conda_library(package.name) and not package.pypi_name
        lists["conda-cuda.txt" if is_cuda else "conda.txt"].append(package.explicit_line)
    for package in lock.toolchain:
        lists["toolchain.txt"].append(package.explicit_line)
    for wheel in (wheel for wheel in lock.wheels if not wheel.is_sdist):
        is_cuda = wheel.name.startswith("nvidia-") and not wheel.vendor
        lists["wheels-cuda.txt" if is_cuda else "wheels.txt"].append(wheel.requirement)
    lists["tools.txt"] = [f"{package['file']}#{package['sha256']}" for package in tools["uv"]]
    conda_lists = {"toolchain.txt": ("create", IMAGE_TOOLCHAIN)} if lock.toolchain else {}
    for index, file in enumerate(sorted(file for file in lists if file.startswith("conda"))):
        conda_lists[file] = ("install" if index else "create", IMAGE_PREFIX)
    environment = create_stack_environment(lock, IMAGE_PREFIX, "${PATH}", IMAGE_TOOLCHAIN if lock.toolchain else None)
    environment = add_built_packages(environment, [IMAGE_BUILT_PACKAGES] if pinned and lock.built else [])
    return {name: _format_list(entries) for name, entries in lists.items()} | {
        "Dockerfile": render_template(
            "Dockerfile.j2",
            mark=HEADER,
            name=name,
            lock=lock,
            base=DEFAULT_BASE if is_path(base) else base,
            conda_lists=conda_lists,
            wheel_lists=sorted(file for file in lists if file.startswith("wheels")),
            sdist_builds=list({build.directory: build for build in _iterate_sdist_builds(lock)}.values()),
            build_wheel_arguments=BUILD_WHEEL_ARGUMENTS,
            get_build_name=_get_build_name,
            pinned=pinned,
            built=IMAGE_BUILT_PACKAGES,
            apt=lock.request.apt,
            prefix=IMAGE_PREFIX,
            channel=get_default_conda_channel(),
            micromamba=tools["micromamba"],
            vendors={
                get_vendor_variable(vendor): vendors[vendor].rstrip("/") if page else vendors[vendor]
                for vendor, page in pages
            },
            pages=[join_page_url(f"${{{get_vendor_variable(vendor)}}}", page) for vendor, page in pages],
            environment=merge_environment(
                environment, {name: _escape_dockerfile_string(value) for name, value in lock.request.env.items()}
            ),
        ),
    }


def _iterate_sdist_builds(lock: Lock) -> Iterator[_SdistBuild]:
    """Yield the builds of `lock.sdists`, each after the builds of its own tools."""
    for sdist in lock.sdists:
        yield from _iterate_sdist_builds(lock.get_build_lock(sdist))
        directory = f"/build/{_get_build_name(sdist)}"
        defaults = {"PATH": f"{directory}/env/bin", "HOME": "/tmp", "LANG": "C.UTF-8", **ISOLATED_BUILD_ENVIRONMENT}
        assignments = (
            f"{name}={shlex.quote(value)}" + (':"${PATH}"' if name == "PATH" else "")
            for name, value in merge_environment(defaults, lock.request.env).items()
        )
        yield _SdistBuild(sdist, directory, " ".join(assignments))


def _get_build_name(sdist: Wheel) -> str:
    return f"{sdist.name}-{compute_digest(sdist)[:8]}"


def _escape_dockerfile_string(value: str) -> str:
    """Escape `value` for use between double quotes in a Dockerfile."""
    return re.sub(r'([\\"$])', r"\\\1", value)


def _format_list(entries: list[str]) -> str:
    return "".join(f"{line}\n" for line in [HEADER, *entries])
