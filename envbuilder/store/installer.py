"""Installation of locks into the store, and reinstallation of corrupt stacks. It executes no package code."""

import contextlib
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from envbuilder.errors import DISK_FULL_MESSAGE, MachineError
from envbuilder.facts.cuda import get_minor_release
from envbuilder.facts.workloads import STARTUP_HOOK
from envbuilder.resolution.clients.clients import Clients
from envbuilder.resolution.model import Lock, Wheel
from envbuilder.store.integrity import verify_stack
from envbuilder.store.manifest import describe_files, get_manifest_file, read_manifest, save_manifest, write_manifest
from envbuilder.store.packages import ExtractedPackage, PackageCache, collect_checksums
from envbuilder.store.store import CACHES_LOCK, INSTALLED_MARKER, PACKAGES_LOCK, Store
from envbuilder.util.files import compute_digest
from envbuilder.util.temporary_directory import DISK_FULL_ERRNOS, remove_tree
lazy from envbuilder.store.wheels import link_wheel


def _reject_build(sdist: Wheel) -> ExtractedPackage:
    raise ValueError(f"{sdist.file} is a source distribution, so `steps.build_wheel` is required.")


@dataclass(frozen=True)
class RuntimeSteps:
    """The parts of an install that execute package code, which the caller runs inside a runtime.

    `input_digest` covers the runtime and whatever else determines their output. Each value has its own prefix, so
    a file that one runtime produced is never executed by another.
    """

    input_digest: str | None = None
    build_wheel: Callable[[Wheel], ExtractedPackage] = _reject_build
    compile_bytecode: Callable[[Path], None] | None = None

    def get_prefix_digest(self, lock: Lock) -> str:
        """Return the digest of the prefix. Those of one lock share 8 characters, for `list_installations`."""
        if not self.input_digest:
            return lock.files_digest
        return lock.files_digest[:8] + compute_digest(lock.files_digest, self.input_digest)[8:]


_NO_STEPS = RuntimeSteps()


class Installer:
    """An installer whose stacks are protected from `gc` until `exit_stack` closes."""

    def __init__(self, store: Store, clients: Clients, exit_stack: ExitStack) -> None:
        self._store = store
        self._clients = clients
        self._exit_stack = exit_stack
        exit_stack.enter_context(store.lock(CACHES_LOCK, shared=True))
        self._packages = PackageCache(store, clients, exit_stack)

    def find_prefix(self, lock: Lock, steps: RuntimeSteps = _NO_STEPS) -> Path | None:
        """Return the prefix of `lock` if it is installed. Only `install_stack` verifies its files."""
        prefix = self._store.claim_stack_directory(steps.get_prefix_digest(lock)) / "env"
        return prefix if get_manifest_file(prefix).exists() else None

    def install_stack(self, name: str, lock: Lock, steps: RuntimeSteps = _NO_STEPS) -> Path:
        """Install `lock`, unless it is installed and valid, and return its prefix."""
        stack_directory = self._store.claim_stack_directory(steps.get_prefix_digest(lock))
        prefix = stack_directory / "env"
        self._exit_stack.enter_context(self._store.lock(f"{stack_directory.name}.use", shared=True))
        verify_stack(self._store, stack_directory)
        with (
            self._store.lock(PACKAGES_LOCK, shared=True),
            self._store.lock(f"{stack_directory.name}.install") as lock_descriptor,
        ):
            try:
                if not get_manifest_file(prefix).exists() or _lacks_startup_hook(lock, prefix):
                    self._build_prefix(lock, steps, prefix, lock_descriptor)
                (stack_directory / INSTALLED_MARKER).write_text(name)
            except OSError as error:
                if error.errno not in DISK_FULL_ERRNOS:
                    raise
                raise MachineError(DISK_FULL_MESSAGE) from None
            _remove_changed_bytecode(stack_directory / "bytecode")
        self._exit_stack.callback(_record_bytecode, stack_directory / "bytecode")
        return prefix

    def _build_prefix(self, lock: Lock, steps: RuntimeSteps, prefix: Path, lock_descriptor: int) -> None:
        """Build `prefix` in place, since scripts contain its path. The manifest marks it as complete."""
        get_manifest_file(prefix).unlink(missing_ok=True)
        remove_tree(prefix)
        fetches = self._packages.fetch_packages([*lock.conda, *(wheel for wheel in lock.wheels if not wheel.is_sdist)])
        extracted = (fetch.result() for fetch in fetches)
        try:
            prefix.mkdir(parents=True)
            with ThreadPoolExecutor() as pool:
                builds = {sdist: pool.submit(steps.build_wheel, sdist) for sdist in lock.sdists}
                if conda := [(package, next(extracted).directory) for package in lock.conda]:
                    with self._store.create_scratch_directory() as scratch:
                        self._clients.conda.link_directories(conda, prefix, scratch, [lock_descriptor])
            for wheel in lock.wheels:
                files = builds[wheel].result() if wheel.is_sdist else next(extracted)
                link_wheel(wheel, files, prefix, lock.python or "")
            if hook_file := _get_startup_hook_file(lock, prefix):
                hook_file.parent.mkdir(parents=True, exist_ok=True)
                # A package's file of that name is a hard link, which must not be written through.
                hook_file.unlink(missing_ok=True)
                shutil.copyfile(STARTUP_HOOK, hook_file)
            if steps.compile_bytecode:
                _make_directories_searchable(prefix)
                steps.compile_bytecode(prefix)
            write_manifest(
                prefix, with_bytecode=steps.compile_bytecode is not None, checksums=collect_checksums(fetches)
            )
        except BaseException:
            remove_tree(prefix)
            raise


def _get_startup_hook_file(lock: Lock, prefix: Path) -> Path | None:
    """Return the path of STARTUP_HOOK in the stack's standard library, or None if the stack has no Python."""
    return prefix / f"lib/python{get_minor_release(lock.python)}/sitecustomize.py" if lock.python else None


def _lacks_startup_hook(lock: Lock, prefix: Path) -> bool:
    """Return whether `prefix` was installed by a release with a different STARTUP_HOOK, or with none."""
    file = _get_startup_hook_file(lock, prefix)
    return file is not None and not (file.is_file() and file.read_bytes() == STARTUP_HOOK.read_bytes())


def _make_directories_searchable(prefix: Path) -> None:
    """Undo a strict umask, because a container's job may run as another user."""
    for directory, _, _ in os.walk(prefix):
        os.chmod(directory, 0o755)


def _record_bytecode(directory: Path) -> None:
    with contextlib.suppress(OSError):  # there is no bytecode, or another run is writing it
        save_manifest(directory, describe_files(directory))


def _remove_changed_bytecode(directory: Path) -> None:
    """Delete bytecode that changed since it was recorded: Python checks only its header before executing it."""
    with contextlib.suppress(OSError):
        manifest = read_manifest(directory) or {}
        for path, description in describe_files(directory).items():
            if manifest.get(path, description) != description:
                (directory / path).unlink()
