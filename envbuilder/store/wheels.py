"""Installation of an extracted wheel into a stack as hard links, with the same layout as uv."""

import configparser
import csv
import io
import os
from pathlib import Path

from installer.destinations import SchemeDictionaryDestination
from installer.utils import Scheme, parse_entrypoints

from envbuilder.errors import ResolutionError
from envbuilder.facts.cuda import get_minor_release
from envbuilder.resolution.model import Wheel
from envbuilder.store.extraction.writer import link_or_copy
from envbuilder.store.packages import ExtractedPackage


def link_wheel(wheel: Wheel, package: ExtractedPackage, prefix: Path, python: str) -> None:
    try:
        _link_files(wheel.name, package, prefix, get_minor_release(python))
    except (KeyError, ValueError, AssertionError, configparser.Error, csv.Error) as error:
        raise ResolutionError(f"{wheel.file} is not a valid wheel: {error!r}") from None


def _link_files(name: str, package: ExtractedPackage, prefix: Path, python_version: str) -> None:
    root, manifest = package
    site = f"{prefix}/lib/python{python_version}/site-packages"
    headers = f"{prefix}/include/python{python_version}{'m' if python_version in ('3.6', '3.7') else ''}/{name}"
    schemes = {"purelib": site, "platlib": site, "data": str(prefix), "headers": headers, "scripts": f"{prefix}/bin"}
    [dist_info] = [path for path in manifest if path.endswith(".dist-info/") and path.count("/") == 1]
    data_directory = dist_info.removesuffix(".dist-info/") + ".data/"
    record_path, installer_path = generated_paths = f"{dist_info}RECORD", f"{dist_info}INSTALLER"
    original_record = {
        row[0]: row[1:] for row in csv.reader(io.StringIO(_read_optional_text(root / record_path))) if row
    }
    record: dict[str, list[str]] = {path: ["", ""] for path in generated_paths}

    destination = SchemeDictionaryDestination(schemes, f"{prefix}/bin/python", "posix", overwrite_existing=True)

    def prepare_script(script: str) -> None:
        # Overwriting a file of another package would write through its hard link.
        if "/" in script:
            raise ValueError(f"the script {script} is outside bin/")
        Path(schemes["scripts"], script).unlink(missing_ok=True)
        record[f"../../../bin/{script}"] = ["", ""]

    os.makedirs(site, exist_ok=True)
    for path in manifest:
        target, scheme = f"{site}/{path}", ""
        if path.startswith(data_directory):
            scheme, _, relative_path = path.removeprefix(data_directory).partition("/")
            if not scheme:
                continue
            target = f"{schemes[scheme]}/{relative_path}"
        if path.endswith("/"):
            os.makedirs(target, exist_ok=True)
        elif scheme == "scripts" and "/" not in relative_path:
            prepare_script(relative_path)
            with (root / path).open("rb") as content:
                destination.write_file(Scheme("scripts"), relative_path, content, is_executable=True)
        elif path not in generated_paths:
            link_or_copy(f"{root}/{path}", target)
            record[os.path.relpath(target, site) if scheme else path] = original_record.get(path, ["", ""])
    entry_points = _read_optional_text(root / dist_info / "entry_points.txt")
    for script, module, function, section in parse_entrypoints(entry_points):
        prepare_script(script)
        destination.write_script(script, module, function, section)
    Path(site, installer_path).write_text("envbuilder\n")
    with Path(site, record_path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([path, *details] for path, details in sorted(record.items()))


def _read_optional_text(file: Path) -> str:
    return file.read_text("utf-8", "replace") if file.exists() else ""
