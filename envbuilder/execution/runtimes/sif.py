"""Apptainer images. Pulled and built images are cached in the store, for nodes that have no network."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from envbuilder.errors import InputError, MachineError
from envbuilder.execution.runtimes.apt import has_network_error, raise_for_package_errors, render_install_script
from envbuilder.execution.runtimes.images import normalize_image_name
from envbuilder.matrix.spec.fields import is_path
from envbuilder.store.store import Store
from envbuilder.util.files import compute_digest
from envbuilder.util.processes import run_command
from envbuilder.util.progress import Progress
from envbuilder.util.redaction import strip_control_characters
from envbuilder.util.store_layout.layout import claim_entry

# Without a range of uids, apt cannot change to its own user.
_DEFINITION = """\
Bootstrap: localimage
From: {base}
%post
export APT_CONFIG=/.envbuilder-apt.conf
echo 'APT::Sandbox::User "root";' >$APT_CONFIG
/bin/sh -c {script}
rm $APT_CONFIG
"""
_NETWORK_FIX = "Run once on a machine that has network and shares this store, or name a .sif with `base:`."
_PRIVILEGE_FIX = (
    "These packages may need more than Apptainer can do here. As an ordinary user, ask for a range in /etc/subuid or "
    "install fakeroot; or build a .sif that has them elsewhere, name it with `base:` and drop `apt`."
)


class SifImageCache:
    def __init__(self, store: Store, progress: Progress) -> None:
        self._store = store
        self._progress = progress

    @property
    def directory(self) -> Path:
        return self._store.create_directory("images")

    def fetch_image(self, base: str, apt: Sequence[str]) -> Path:
        image = _resolve_local_image(base) if is_path(base) else self._fetch_from_registry(base)
        if not apt:
            return image
        script = render_install_script(apt)
        system_image = self.directory / f"system-{compute_digest(compute_image_digest(image), script)[:16]}.sif"
        definition = _DEFINITION.format(base=image, script=shlex.quote(script))
        if log := self._build_image(system_image, f"adding {', '.join(apt)} to {base}", definition=definition):
            raise_for_package_errors(log)
            fix = _NETWORK_FIX if has_network_error(log) else _PRIVILEGE_FIX
            raise MachineError(f"Apptainer could not add {', '.join(apt)} to {base}. {fix}\n{_get_log_tail(log)}")
        return system_image

    def _fetch_from_registry(self, base: str) -> Path:
        image = self.directory / f"{normalize_image_name(base)[:80]}-{compute_digest(base)[:16]}.sif"
        # Apptainer rejects a name that has both a tag and a digest.
        name = re.sub(r":[^/@]*(?=@)", "", base)
        if log := self._build_image(image, f"pulling {base}", source=name if "://" in name else f"docker://{name}"):
            raise MachineError(f"The base image {base} is unavailable. {_NETWORK_FIX}\n{_get_log_tail(log)}")
        return image

    def _build_image(self, image: Path, activity: str, *, source: str = "", definition: str = "") -> str | None:
        """Build `image` atomically unless it exists. Return the log if the build fails."""
        if image.exists():
            return None
        claim_entry(self._store.root, "images", image.name)
        with self._store.lock(image.name), self._store.create_scratch_directory() as scratch:
            if image.exists():
                return None
            (scratch / "definition").write_text(definition, "utf-8")
            # The default level takes four times as long, and Apptainer's cache would fill the user's home.
            env = {"APPTAINER_MKSQUASHFS_ARGS": "-Xcompression-level 1", "APPTAINER_DISABLE_CACHE": "true"}
            env |= {name: value for name, value in os.environ.items() if not name.endswith(("_BIND", "_BINDPATH"))}
            with self._progress.track_activity(activity):
                result = run_command(["apptainer", "build", scratch / "image", source or scratch / "definition"], env)
            if result.returncode:
                return result.stdout + result.stderr or f"exit status {result.returncode}"
            (scratch / "image").replace(image)
        return None


def compute_image_digest(image: Path) -> str:
    """Hash the sizes and mtimes of `image`, which are equal on every node. Reading its content could take minutes."""
    files = [Path(parent, name) for parent, _, names in os.walk(image) for name in names] or [image]
    return compute_digest(sorted((str(file), (stat := file.lstat()).st_size, stat.st_mtime_ns) for file in files))


def _resolve_local_image(base: str) -> Path:
    path = Path(base).expanduser().resolve()
    if not path.is_file() and not os.path.lexists(path / "bin/sh"):
        raise InputError(f"The base {base} is neither an image file nor a sandbox directory that has bin/sh.")
    return path


def _get_log_tail(log: str) -> str:
    return "\n".join(strip_control_characters(log).splitlines()[-8:])
