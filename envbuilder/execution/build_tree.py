"""Writable copies of the sources that build jobs compile."""

import re
import shutil
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from envbuilder.errors import MachineError
from envbuilder.execution.build_output import is_real_directory
from envbuilder.matrix.plan.request import SourcePackage
from envbuilder.matrix.project.project import MAX_COPIED_BYTES, Project
from envbuilder.matrix.project.scan import FileState
from envbuilder.resolution.clients.clients import Clients
from envbuilder.util.files import compute_digest
from envbuilder.util.temporary_directory import remove_tree

# Object files are reused if only files of these names have changed.
_NOT_COMPILED = re.compile(r"(?<!setup)\.py$|\.(md|rst|ipynb)$")


class BuildTreeFactory:
    """Creates build trees from a repository, a source distribution, or one snapshot of `project`."""

    def __init__(self, project: Project, clients: Clients) -> None:
        self._project = project
        self._clients = clients

    @cached_property
    def project_fingerprints(self) -> dict[str, object]:
        """The fingerprint of each of the project's source files, by relative path."""
        cache = self._project.open_fingerprint_cache("sources")
        fingerprints = cache.compute_fingerprints(self._source_states)
        cache.save()
        return dict(fingerprints)

    @cached_property
    def _source_states(self) -> dict[str, FileState]:
        return self._project.list_source_files()

    def create_tree(self, build: SourcePackage, tree: Path) -> Path:
        """Replace `tree` with a copy of the sources of `build`, and return the directory that was copied."""
        if not build.commit:
            self._refresh_project_tree(tree, tree / build.source.path)
            return self._project.directory
        if build.source.git:
            original = self._clients.git.checkout(build.source.git, build.commit)
        else:
            original = self._clients.sdists.fetch_source_tree(build.package or "", build.file or "", build.commit)
        remove_tree(tree)
        shutil.copytree(original, tree, symlinks=True)
        return original

    def _refresh_project_tree(self, tree: Path, package_directory: Path) -> None:
        """Copy the project to `tree`. Keep the previous build's object files if no compiled source has changed."""
        digest = compute_digest(
            {name: value for name, value in self.project_fingerprints.items() if not _NOT_COMPILED.search(name)}
        )
        digest_file, objects_directory = tree.with_name("compiled-from"), tree.with_name("objects")
        remove_tree(objects_directory)
        objects_directory.mkdir(parents=True)
        if digest_file.exists() and digest_file.read_text() == digest:
            candidates = package_directory.glob("build/temp.*")
            _move_directories((path for path in candidates if is_real_directory(path, tree)), objects_directory)
        digest_file.unlink(missing_ok=True)
        remove_tree(tree)
        self._copy_project(tree)
        _move_directories(objects_directory.iterdir(), package_directory / "build")
        digest_file.write_text(digest)

    def _copy_project(self, tree: Path) -> None:
        for name, fingerprint in self.project_fingerprints.items():
            file, copy = self._project.directory / name, tree / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            state = self._source_states[name]
            if fingerprint and state.size > MAX_COPIED_BYTES and file.resolve().is_relative_to(self._project.directory):
                copy.symlink_to(file)
            elif fingerprint:
                shutil.copy2(file, copy)
            if file.stat().st_ctime_ns != state.ctime_ns:
                raise MachineError(f"{name} was modified while the run was starting; run the command again.")


def _move_directories(directories: Iterable[Path], destination: Path) -> None:
    for directory in list(directories):
        destination.mkdir(parents=True, exist_ok=True)
        directory.rename(destination / directory.name)
