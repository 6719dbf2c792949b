"""Image builds. They use the engine's command-line client, because the Docker SDK does not support BuildKit."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from envbuilder.errors import MachineError
from envbuilder.execution.runtimes.apt import has_network_error, raise_for_package_errors, render_install_instruction
from envbuilder.resolution.clients.index_urls import IndexUrls, get_vendor_variable
from envbuilder.util.files import compute_digest, compute_file_digest
from envbuilder.util.processes import run_command
from envbuilder.util.progress import Progress
from envbuilder.util.redaction import strip_url_credentials
lazy from envbuilder.execution.runtimes.engine import ContainerEngine

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


def normalize_image_name(stack: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", stack.lower()).strip("-")


def build_system_image(
    engine: ContainerEngine, base: str, apt: Sequence[str], network: str | None, progress: Progress
) -> str:
    dockerfile = f"ARG BASE\nFROM ${{BASE}}\nUSER root\n{render_install_instruction(apt)}"
    tag = f"envbuilder/system:{compute_digest(engine.prepare_system(base).digest, dockerfile)[:12]}"
    if not engine.has_image(tag):
        with progress.track_activity(f"adding {', '.join(apt)} to {base}"), tempfile.TemporaryDirectory() as directory:
            Path(directory, "Dockerfile").write_text(dockerfile, "utf-8")
            _run_build(engine, tag, Path(directory), base, network)
    return tag


def build_image(
    engine: ContainerEngine,
    stack: str,
    directory: Path,
    files: Iterable[str],
    index_urls: IndexUrls,
    network: str | None,
    base: str | None = None,
) -> str:
    """Build the Dockerfile in `directory` and return the image's tag, which is a digest of the base and of `files`."""
    digest = compute_digest(
        engine.prepare_system(base).digest,
        [compute_file_digest(directory / name) for name in files if (directory / name).exists()],
    )
    tag = f"envbuilder/{normalize_image_name(stack)}:{digest[:12]}"
    if engine.has_image(tag):
        return tag
    mirrors = {"UV_DEFAULT_INDEX": index_urls.pypi_mirror, "CONDA_CHANNEL": index_urls.conda_mirror}
    dockerfile = (directory / "Dockerfile").read_text("utf-8", "replace")
    vendors = [vendor for vendor in index_urls.vendors if f"ARG {get_vendor_variable(vendor)}=" in dockerfile]
    mirrors |= {get_vendor_variable(vendor): index_urls.get_vendor_mirror(vendor) for vendor in vendors}
    # Build arguments stay in an image's history, so credentials are passed as a build secret.
    options = [f"--build-arg={name}={strip_url_credentials(url)}" for name, url in mirrors.items() if url]
    if ca_file := os.environ.get("SSL_CERT_FILE"):
        options.append(f"--secret=id=ca,src={ca_file}")
    with tempfile.NamedTemporaryFile("w") as netrc:
        for url in map(urlsplit, filter(None, mirrors.values())):
            if url.username:
                login, password = unquote(url.username), unquote(url.password or "")
                print(f"machine {url.hostname} login {login} password {password}", file=netrc, flush=True)
        _run_build(
            engine, tag, directory, base or engine.base, network, *options, f"--secret=id=netrc,src={netrc.name}"
        )
    return tag


def _run_build(
    engine: ContainerEngine, tag: str, directory: Path, base: str, network: str | None, *options: str
) -> None:
    if engine.name == "podman":
        # By ID, since Podman may resolve a short name in another registry.
        command, base = ["podman", "build", "--layers", "--force-rm"], engine.prepare_system(base).digest
    else:
        command = [_find_docker_client(), "build", "--progress=plain"]
    command += [
        f"--build-arg={argument}"
        for argument in (f"BASE={base}", *(name for name in _PROXY_VARIABLES if name in os.environ))
    ]
    command += [f"--tag={tag}", *options, *([f"--network={network}"] if network else []), str(directory)]
    result = run_command(command, os.environ | engine.client_environment | {"DOCKER_BUILDKIT": "1"})
    if result.returncode:
        log = result.stdout + result.stderr
        raise_for_package_errors(log)
        offline = has_network_error(log) or re.search(
            "resolv|dns error|network bridge|pasta|netavark", log, re.IGNORECASE
        )
        hint = " It has no network; try --build-network host." if offline and network != "host" else ""
        log_tail = "\n".join(log.splitlines()[-15:])
        raise MachineError(f"The image build failed.{hint}\n{log_tail}")


@cache
def _find_docker_client() -> str:
    """Return a client that supports BuildKit. From Docker 23 on, that requires the buildx plug-in."""
    for client in dict.fromkeys(filter(None, (shutil.which("docker", path=path) for path in os.get_exec_path()))):
        has_buildkit = re.search(r"version (19|20)\.", run_command([client, "--version"], timeout_seconds=60).stdout)
        if has_buildkit or run_command([client, "buildx", "version"], timeout_seconds=60).returncode == 0:
            return client
    raise MachineError("Building an image needs the docker client with its buildx plug-in; install docker-buildx.")
