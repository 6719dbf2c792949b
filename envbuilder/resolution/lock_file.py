"""Resolve, load and save lock files. A lock is kept until its request changes or the user upgrades it."""

import contextlib
from copy import replace
from pathlib import Path

from envbuilder.errors import InputError
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.resolution.clients.clients import Clients
from envbuilder.resolution.model import Lock
lazy from envbuilder.resolution.build_tools import add_build_tools
lazy from envbuilder.resolution.resolver import resolve_request
lazy from envbuilder.resolution.source_builds import (
    add_build_requirements,
    add_toolchain,
    find_unisolated_sdists,
    pin_git_builds,
)

LOCK_FILE = "lock.json"


def load_current_lock(directory: Path, request: StackRequest) -> Lock | None:
    lock = Lock.load(directory / LOCK_FILE) if (directory / LOCK_FILE).exists() else None
    is_current = lock and lock.request.resolution_digest == request.resolution_digest
    return lock.adapt_to_request(request) if lock and is_current else None


def resolve_lock(request: StackRequest, clients: Clients) -> Lock:
    built = tuple(pin_git_builds(request.builds, clients))
    lock = resolve_request(add_build_requirements(request, built), clients)
    if sdists := tuple(find_unisolated_sdists(lock.wheels, clients)):
        # Resolve again, with their build requirements.
        lock = resolve_request(add_build_requirements(request, (*sdists, *built)), clients)
        sdists = tuple(find_unisolated_sdists(lock.wheels, clients))
    wheels = tuple(wheel for wheel in lock.wheels if wheel.file not in {sdist.file for sdist in sdists})
    lock = replace(lock, request=request, built=(*sdists, *built), wheels=wheels)
    return lock if lock.unavailable else add_toolchain(add_build_tools(lock, clients), clients)


def migrate_lock(lock: Lock, clients: Clients) -> Lock:
    """Add the build tools that a lock from an earlier release lacks. Its versions and its digests do not change."""
    if not lock.lacks_build_tools:
        return lock
    return replace(add_build_tools(lock, clients), migrated=True)


def save_lock(directory: Path, lock: Lock) -> None:
    """Write `lock`, unless the file has the same content already, in any formatting."""
    file = directory / LOCK_FILE
    with contextlib.suppress(FileNotFoundError, InputError):
        if Lock.load(file).model_dump() == lock.model_dump():
            return
    lock.save(file)


def resolve_and_save_lock(directory: Path, request: StackRequest, clients: Clients) -> Lock:
    lock = resolve_lock(request, clients)
    lock.save(directory / LOCK_FILE)
    return lock
