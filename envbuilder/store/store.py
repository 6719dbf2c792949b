"""The store's directories, and the file locks that let several runs share them."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from envbuilder.errors import InputError
from envbuilder.util.file_locks import acquire_lock, try_acquire_lock
from envbuilder.util.files import TEMPORARY_FILE_PATTERN
from envbuilder.util.store_layout import layout
from envbuilder.util.temporary_directory import create_scratch_directory

# Every install holds the first shared, and every run the second; gc takes them exclusively.
PACKAGES_LOCK = "downloads"
CACHES_LOCK = "caches"
# A file in a stack's directory. It contains the stack's name, and its mtime is that of the last use.
INSTALLED_MARKER = "installed"
# A file in a stack's directory. It contains the time at which the stack was last found to be corrupt.
CORRUPT_MARKER = "corrupt"
# Glob patterns for everything that envbuilder writes in a stack's directory, in deletion order.
STACK_PARTS = (
    *("env.seal", "env.checksums", "env", "bytecode.seal", "bytecode", "builds"),
    *(TEMPORARY_FILE_PATTERN, CORRUPT_MARKER, INSTALLED_MARKER),
)


@dataclass(frozen=True)
class Store:
    root: Path

    def __post_init__(self) -> None:
        if set(str(self.root)) & set(": \t\n"):
            raise InputError(
                f"The store's path '{self.root}' contains whitespace or a colon, which search paths and compiler "
                "flags do not support. Set ENVBUILDER_CACHE to another directory."
            )

    def claim_stack_directory(self, digest: str) -> Path:
        return layout.claim_entry(self.root, "stacks", digest[:16])

    def claim_package_directory(self, sha256: str) -> Path:
        return layout.claim_entry(self.root, "packages", sha256)

    def create_directory(self, *parts: Path | str) -> Path:
        """Create and return a directory. The first component of `parts` is one that `layout` declares."""
        name, *rest = Path(*parts).parts
        if name not in layout.SHARED_DIRECTORIES:
            directory = layout.get_private_directory(self.root, name)
        elif rest:
            directory = layout.claim_entry(self.root, name, rest.pop(0))
        else:
            directory = layout.create_shared_directory(self.root, name)
        directory = directory.joinpath(*rest)
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def create_scratch_directory(self) -> AbstractContextManager[Path]:
        return create_scratch_directory(layout.get_private_directory(self.root, "scratch"))

    def try_lock(self, name: str, *, shared: bool = False) -> AbstractContextManager[int | None]:
        """Acquire the lock `name` and yield its descriptor, or None if a conflicting lock is held."""
        return try_acquire_lock(layout.get_lock_file(self.root, name), shared=shared)

    def lock(self, name: str, *, shared: bool = False) -> AbstractContextManager[int]:
        """Wait for the lock `name` and yield its descriptor. A child process that inherits it also holds the lock."""
        return acquire_lock(layout.get_lock_file(self.root, name), shared=shared)
