"""Check out a commit into the store once, with the user's own git and credentials."""

import os
import re
import shutil
from pathlib import Path

from envbuilder.errors import MachineError, ResolutionError
from envbuilder.util.concurrency import SingleFlightCache
from envbuilder.util.processes import run_command
from envbuilder.util.store_layout.layout import claim_source_tree, get_private_directory
from envbuilder.util.temporary_directory import create_scratch_directory


class GitClient:
    def __init__(self, cache_directory: Path) -> None:
        self._cache_directory = cache_directory
        self._checkouts: SingleFlightCache[Path] = SingleFlightCache()

    def checkout(self, url: str, ref: str | None) -> Path:
        """Return a directory, named after the commit, that has the submodules and no history."""
        if ref and re.fullmatch("[0-9a-f]{40,64}", ref) and claim_source_tree(self._cache_directory, ref).is_dir():
            return self._cache_directory / ref
        return self._checkouts.get((url, ref), lambda: self._fetch_commit(url, ref or "HEAD"))

    def _fetch_commit(self, url: str, ref: str) -> Path:
        if not shutil.which("git"):
            raise MachineError(f"Building from {url} needs git; install it.")
        with create_scratch_directory(
            get_private_directory(self._cache_directory.parent, "scratch")
        ) as scratch_directory:
            tree = scratch_directory / "tree"

            def run_git(*arguments: str) -> str:
                # The user's configuration may name these by a relative path, which the repository could then supply.
                no_hooks = ["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]
                result = run_command(
                    ["git", *no_hooks, *arguments], os.environ | {"GIT_TERMINAL_PROMPT": "0"}, cwd=tree
                )
                if result.returncode == 0:
                    return result.stdout.strip()
                if re.search("couldn't find remote ref|not our ref|invalid reference", result.stderr):
                    raise ResolutionError(f"{url} has no branch, tag or commit {ref}.")
                raise MachineError(f"Fetching {url} failed: {result.stderr.strip()}")

            tree.mkdir()
            run_git("init", "--quiet")
            run_git("remote", "add", "origin", url)
            # A server can fetch a single commit only by its full hash or a ref.
            abbreviated = re.fullmatch("[0-9a-f]{7,39}", ref)
            run_git("fetch", "--quiet", *(["--tags", "origin"] if abbreviated else ["--depth=1", "origin", ref]))
            run_git("switch", "--quiet", "--detach", ref if abbreviated else "FETCH_HEAD")
            run_git("submodule", "update", "--quiet", "--init", "--recursive")
            checkout_directory = claim_source_tree(self._cache_directory, run_git("rev-parse", "HEAD"))
            shutil.rmtree(tree / ".git")
            try:
                tree.rename(checkout_directory)
            except OSError:
                if not checkout_directory.is_dir():  # otherwise, a concurrent process created it
                    raise
        return checkout_directory
