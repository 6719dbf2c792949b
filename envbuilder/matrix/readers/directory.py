"""Read a project directory: combine its files into one stack, or into several if they conflict."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuilder.errors import InputError
from envbuilder.facts.recipes import find_recipe, get_framework_name
from envbuilder.matrix.readers import names
from envbuilder.matrix.readers.discovery import ProjectFiles, discover_files
from envbuilder.matrix.readers.hints import find_third_party_imports
from envbuilder.matrix.readers.metadata import METADATA_FILES, ProjectMetadata, read_metadata
from envbuilder.matrix.readers.notes import NoteLog
from envbuilder.matrix.readers.pip import add_pip_line
from envbuilder.matrix.readers.reader import convert_metadata, read_file
from envbuilder.matrix.readers.requirements import ImportedPackage, ImportedStack, RequirementsBuilder
from envbuilder.matrix.readers.text import Location, SourceLine, read_file_head, resolve_local_install

_OTHER_PURPOSE_FILE = re.compile(
    r"(^|[^a-z])(docs?|readthedocs|lint|style|optional|cpu|mac(os)?|osx|mps|win(dows)?|rocm|amd|xpu|tpu)([^a-z]|$)"
)
_MAIN_FILE = re.compile(r"requirements.txt|pipfile|(base|main|common|core|prod|runtime|default).txt|.*\.ya?ml")
_NOT_NEEDED = "not needed to run the project or its tests"
# A list of this many packages is taken to be a complete environment export, so imports add nothing to it.
_MIN_EXPORT_SIZE = 60


@dataclass(frozen=True)
class ImportedProject:
    stacks: list[ImportedStack]
    # The notes that concern no single stack.
    notes: NoteLog
    test_files: list[Path]
    has_cuda_code: bool


def read_project(source: Path) -> ImportedProject:
    """Read a directory or a single file. For the build file of a native extension, read its whole directory."""
    if source.is_dir():
        return _read_directory(source)
    project = ImportedProject([read_file(source).build()], NoteLog(), test_files=[], has_cuda_code=False)
    if source.name in METADATA_FILES:
        root = source.parent
        files = discover_files(root)
        if files.native_files and _is_installable(root, read_metadata(root), files):
            project = _read_directory(root)
            project.notes.guess(source, "its whole directory is read", "it builds C or CUDA code")
        elif files.test_files or files.native_files:
            reason = "init --from with its directory, instead of this file, reads those too"
            project.notes.skip(SourceLine(Location(source), "the project's code and tests"), reason)
    return project


def _read_directory(root: Path) -> ImportedProject:
    files, metadata, notes = discover_files(root), read_metadata(root), NoteLog()
    is_installable = _is_installable(root, metadata, files)
    # A pure Python project runs from its directory, but its tests may expect it to be installed.
    is_built = is_installable and bool(files.native_files or files.test_files)
    main_files, other_files, test_requirement_files = _classify_requirement_files(files, notes)
    declared = [
        _convert_project_metadata(metadata, is_built=is_built),
        *(_read_named(file, root) for file in main_files),
    ]
    has_main_packages = any(builder.packages for builder in declared)
    for file in other_files:
        if (builder := _read_or_skip(file, root, notes)) and (builder.is_pinned or not has_main_packages):
            declared.append(builder)
        elif builder:
            _skip_file(notes, file, _NOT_NEEDED)
    scripts = [builder for file in files.command_files if (builder := _read_or_skip(file, root, notes))]
    test_requirements = _read_test_requirements(metadata, test_requirement_files, files, notes)
    for builder in (*declared, *scripts, test_requirements):
        _remove_self_references(builder, canonicalize_name(metadata.name or ""))
    stacks = _group_into_stacks(declared, scripts, notes, is_built=is_built)
    imports = find_third_party_imports(root, files.python_files)
    for stack in stacks:
        stack.merge(test_requirements)
        _add_imports(stack, imports)
        if files.test_files and "pytest" not in stack.names:
            stack.add_package(ImportedPackage(Requirement("pytest"), SourceLine(Location(root), "pytest"), "hint"))
        if is_built:
            build_file = next(root / name for name in METADATA_FILES if (root / name).is_file())
            stack.local_installs.append(SourceLine(Location(build_file), "."))
    built_directories = {resolve_local_install(line, root) for stack in stacks for line in stack.local_installs}
    if not is_installable:
        if unbuilt := [file for file in files.native_files if built_directories.isdisjoint(file.resolve().parents)]:
            line = SourceLine(Location(unbuilt[0].parent), "its C or CUDA code")
            notes.skip(line, "build: needs a directory with a setup.py or pyproject.toml")
        if files.test_files and "project" in metadata.tables:
            reason = "it has no [build-system] and no src layout; build: . installs it"
            notes.guess(root / "pyproject.toml", "the project is tested from its directory", reason)
    return ImportedProject([stack.build() for stack in stacks], notes, files.test_files, files.has_cuda_code)


def _is_installable(root: Path, metadata: ProjectMetadata, files: ProjectFiles) -> bool:
    if (root / "setup.py").is_file() or (metadata.name and metadata.build_requires):
        return True
    # Without [build-system], pip uses setuptools, which rejects a flat layout with several top-level directories.
    src, sources = root / "src", files.python_files
    has_src_layout = src / "__init__.py" not in sources and any(src in file.parents for file in sources)
    return "project" in metadata.tables and (has_src_layout or "tool.setuptools" in metadata.tables)


def _convert_project_metadata(metadata: ProjectMetadata, *, is_built: bool) -> RequirementsBuilder:
    builder = convert_metadata(metadata)
    builder.name = "project"
    if is_built:
        # An extension often names its framework only among its build requirements.
        build_tools = convert_metadata(ProjectMetadata(requires=metadata.build_requires))
        builder.packages += [package for package in build_tools.packages if find_recipe(package.name)]
    return builder


def _remove_self_references(builder: RequirementsBuilder, project_name: str) -> None:
    """Remove the project's own release and repository, which its README tells users to install."""
    lines = [package.line for package in builder.find_packages(project_name)]
    lines += [line for line, build in builder.builds.items() if canonicalize_name(str(build)) == project_name]
    builder.packages = [package for package in builder.packages if package.name != project_name]
    for line in lines:
        builder.builds.pop(line, None)
        builder.notes.skip(line, "the project itself")


def _skip_file(notes: NoteLog, file: Path, reason: str) -> None:
    notes.skip(SourceLine(Location(file.parent), file.name), reason)


def _read_named(file: Path, root: Path) -> RequirementsBuilder:
    builder = read_file(file, root)
    builder.name = str(file)
    return builder


def _read_or_skip(file: Path, root: Path, notes: NoteLog) -> RequirementsBuilder | None:
    try:
        if not _OTHER_PURPOSE_FILE.search(file.name.lower()):
            return _read_named(file, root)
        _skip_file(notes, file, "for another purpose or platform")
    except InputError as error:
        notes.skip(SourceLine(Location(file), str(error)), "it cannot be read")
    return None


def _classify_requirement_files(files: ProjectFiles, notes: NoteLog) -> tuple[list[Path], list[Path], list[Path]]:
    """Return the main files, the alternative or optional files, and the files for the tests."""
    by_purpose: dict[str, list[Path]] = defaultdict(list)
    for file in files.requirement_files:
        name = file.name.lower()
        if name.endswith("ml") and not re.search(rb"(?m)^\W*dependencies:", read_file_head(file).replace(b"\0", b"")):
            continue  # an experiment's configuration, not a conda environment
        if _OTHER_PURPOSE_FILE.search(name) and len(files.requirement_files) > 1:
            purpose = "other"
        elif name.endswith(".txt") and ("test" in name or "dev" in name):
            purpose = "test" if "test" in name else "dev"
        else:
            purpose = "main" if _MAIN_FILE.fullmatch(name) else "other"
        by_purpose[purpose].append(file)
    test_requirement_files = (by_purpose["test"] or by_purpose["dev"]) if files.test_files else []
    for file in (*by_purpose["test"], *by_purpose["dev"]):
        if file not in test_requirement_files:
            _skip_file(notes, file, _NOT_NEEDED)
    return by_purpose["main"], by_purpose["other"], test_requirement_files


def _read_test_requirements(
    metadata: ProjectMetadata, requirement_files: list[Path], files: ProjectFiles, notes: NoteLog
) -> RequirementsBuilder:
    builder, extras = RequirementsBuilder(), metadata.extras
    groups = [name for name in extras if files.test_files and re.fullmatch("tests?|testing", name)]
    if files.test_files and not groups and not requirement_files and "dev" in extras:
        groups = ["dev"]
    for group in groups:
        for line in extras[group]:
            match = re.fullmatch(r"([\w.-]+)\[(.*)\]", line.text)
            if match and canonicalize_name(match[1]) == canonicalize_name(metadata.name or ""):
                groups += [name for name in re.findall(r"[\w.-]+", match[2]) if name in extras and name not in groups]
            else:
                add_pip_line(builder, line)
    for name, lines in extras.items():
        if lines and name not in groups:
            notes.skip(lines[0].with_text(name), "an optional extra or group")
    for file in requirement_files:
        builder.merge(read_file(file))
    tools = [package for package in builder.packages if names.is_development_tool(package.name)]
    builder.packages = [package for package in builder.packages if package not in tools]
    for package in tools:
        builder.notes.skip(package.line, _NOT_NEEDED)
    return builder


def _group_into_stacks(
    declared: list[RequirementsBuilder], scripts: list[RequirementsBuilder], notes: NoteLog, *, is_built: bool
) -> list[RequirementsBuilder]:
    """Create a stack for each set of compatible files that pin the framework. Other files add to every stack."""
    base = RequirementsBuilder(name="project")
    stacks: list[RequirementsBuilder] = []
    for builder in declared:
        if builder.is_pinned or (builder.main_framework and base.main_framework and _are_incompatible(builder, base)):
            _merge_or_append(stacks, builder)
        else:
            base.merge(builder)
    if base.main_framework and not any(stack.is_pinned for stack in stacks):
        stacks.insert(0, RequirementsBuilder(name=base.name))
    for script in scripts:
        base.local_installs += script.local_installs
        pinned_stacks = [stack for stack in stacks if stack.is_pinned]
        is_prose = all(package.reader == "hint" for package in script.find_packages(script.main_framework))
        is_overridden = (is_prose and (pinned_stacks or is_built)) or (is_built and script.find_conflicts(base))
        if script.is_pinned and not is_overridden:
            _merge_or_append(stacks, script)
        elif not is_built and not any(builder.packages for builder in declared):
            base.merge(script)
        else:
            _apply_python_only(script, pinned_stacks, base, notes)
    stacks = stacks or [RequirementsBuilder(name=base.name)]
    for stack in stacks:
        stack.merge(base)
    return stacks


def _apply_python_only(
    script: RequirementsBuilder, pinned_stacks: list[RequirementsBuilder], base: RequirementsBuilder, notes: NoteLog
) -> None:
    """Take only the Python version from `script`, because requirement files take precedence for everything else."""
    listed_names = base.names.union(*(stack.names for stack in pinned_stacks))
    unused = [package.line for package in script.packages if package.name not in listed_names or script.is_pinned]
    unused += [*script.builds, *script.indexes, *script.unresolved_lines, *(hint.line for hint in script.cuda_hints)]
    unused += [SourceLine(Location(Path(script.name)), name) for name in (*script.apt, *script.env)]
    for line in unused:
        notes.skip(line, "the project's requirement files take precedence")
    notes.extend(note for note in script.notes if note.is_skip)
    for stack in pinned_stacks:
        if script.python and not stack.python and not stack.conditional_pins:
            stack.python = script.python
            stack.notes.guess(script.name, f"Python {script.python} is taken from this file")


def _are_incompatible(first: RequirementsBuilder, second: RequirementsBuilder) -> bool:
    return (
        bool(first.find_conflicts(second))
        or len({hint.cuda for hint in (first.cuda_hint, second.cuda_hint) if hint}) > 1
        or len({first.python, second.python} - {None}) > 1
        or first.conditional_pins != second.conditional_pins
    )


def _merge_or_append(stacks: list[RequirementsBuilder], builder: RequirementsBuilder) -> None:
    for stack in stacks:
        if stack.is_pinned and stack.main_framework == builder.main_framework and not _are_incompatible(stack, builder):
            stack.merge(builder)
            return
    stacks.append(builder)


def _add_imports(stack: RequirementsBuilder, imports: dict[str, Path]) -> None:
    """Add the packages that are imported but not listed. Of several such frameworks, add only the first."""
    listed_names, is_export = stack.names, len(stack.packages) >= _MIN_EXPORT_SIZE
    for module, file in sorted(imports.items(), key=lambda item: item[0] != "torch"):
        pypi_name, line = names.translate_module_name(module), SourceLine(Location(file), f"import {module}")
        name = get_framework_name(pypi_name or module)
        if module in ("setuptools", "wheel", "pkg_resources") or name in listed_names:
            continue
        # OpenCV and Pillow are each distributed under several names.
        variant_prefix = {"cv2": "opencv-", "PIL": "pillow-"}.get(module)
        if variant_prefix and any(listed.startswith(variant_prefix) for listed in listed_names):
            continue
        recipe = find_recipe(name)
        if not pypi_name or is_export or (recipe and stack.main_framework not in (None, recipe.host or recipe.name)):
            stack.notes.skip(line, "imported but not listed; add its package if it is needed")
        else:
            stack.add_package(ImportedPackage(Requirement(pypi_name), line, "hint"))
            stack.notes.guess(file, f"{pypi_name} is added", "imported but not listed")
