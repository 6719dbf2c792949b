"""Infer unlisted requirements from the versions in a project's prose and from the modules that it imports."""

import codecs
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement

from envbuilder.matrix.readers import names
from envbuilder.matrix.readers.pip import add_listed_package
from envbuilder.matrix.readers.requirements import CudaPriority, ImportedPackage, RequirementsBuilder
from envbuilder.matrix.readers.text import MAX_LINE_LENGTH, Location, SourceLine, read_file_head

_VERSION = r"v?\d{1,2}\.\d{1,2}(?:\.\d{1,2})?(?:\.[*x])?"
_MENTION = re.compile(
    r"(?<![\w/-])(?P<name>python|(?:py)?torch|torchvision|tensorflow(?:-gpu)?|jax|dgl|cuda)(?: toolkit| version)?"
    rf"[ :|(]*(?P<operator>[>≥=<]*) *(?P<versions>{_VERSION}(?: ?(?:/|or) ?{_VERSION})*)"
    r"(?P<or_later>\+(?!cu)| (?:or|and) (?:later|higher|newer|above|greater|up))?",
    re.IGNORECASE,
)
_IMPORT = re.compile(rb"^(?:from +(\w+)[\w.]* +import|import +(\w[\w., ]*))", re.MULTILINE)


def read_prose(file: Path, text: str) -> RequirementsBuilder:
    """Take the first version mentioned for each package, and the last of alternatives such as 0.3/0.4."""
    builder, seen_names = RequirementsBuilder(), set()
    for line_number, raw_line in enumerate(text.split("\n"), 1):
        prose = re.sub(r"\]\([^)]*\)|\w+://\S+|[\[\]`\\]|\*\*|__", "", raw_line[:MAX_LINE_LENGTH])
        if re.search(r"\b(pip3?|conda|mamba) ", prose):
            continue
        for mention in _MENTION.finditer(prose):
            name = mention["name"].lower().replace("pytorch", "torch")
            if name in seen_names or "<" in mention["operator"]:
                continue
            seen_names.add(name)
            line = SourceLine(Location(file, line_number), mention[0])
            versions = re.findall(r"\d+(?:\.\d+)+", mention["versions"])
            is_lower_bound = mention["or_later"] or mention["operator"].strip("=")
            if name == "cuda":
                builder.add_cuda_hint(CudaPriority.SYSTEM, "" if is_lower_bound else versions[-1], line)
                continue
            pin = f"{versions[-1]}.*" if versions[-1].count(".") == 1 else versions[-1]
            requirement = f"{name}>={versions[0]}" if is_lower_bound else f"{name}=={pin}"
            builder.notes.guess(line.location, f"{requirement} is taken from the text '{line.text}'")
            add_listed_package(builder, ImportedPackage(Requirement(requirement), line, "hint"))
    return builder


def find_third_party_imports(root: Path, files: Sequence[Path]) -> dict[str, Path]:
    """Map each third-party module to a file that imports it. Ignore indented imports, which may be optional."""
    importers: dict[str, Path] = {}
    for file in files:
        if file.suffix == ".py":
            for from_module, modules in _IMPORT.findall(read_file_head(file).removeprefix(codecs.BOM_UTF8)):
                for dotted_name in (from_module or modules).decode().split(","):
                    importers.setdefault(re.split(r"[. ]", dotted_name.strip())[0], file)
    paths = [file.relative_to(root) for file in files]
    local_names = {name for path in paths for name in (path.stem, *path.parent.parts)}
    # A nested module, such as backends/torch.py, does not shadow the package of that name.
    top_level_names = {path.parts[0].removesuffix(".py") for path in paths}
    return {
        module: file
        for module, file in importers.items()
        if module and module not in sys.stdlib_module_names and module not in top_level_names
        if module not in local_names or (names.translate_module_name(module) and module != "datasets")
    }
