"""Read the install commands of a README, a shell script or a Dockerfile without running them."""

import copy
import re
import shlex
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from envbuilder.errors import InputError
from envbuilder.matrix.readers import names
from envbuilder.matrix.readers.conda import add_channel, add_conda_spec, add_variable
from envbuilder.matrix.readers.declared import has_build_file
from envbuilder.matrix.readers.pip import PIP_OPTION, add_pip_line
from envbuilder.matrix.readers.requirements import CudaPriority, RequirementsBuilder
from envbuilder.matrix.readers.text import MAX_LINE_LENGTH, SourceLine, iterate_logical_lines, read_file_head, split_url

# List markers, prompts, RUN, sudo and variable assignments.
_COMMAND_PREFIX = re.compile(
    r"(?:[-*+>$!%]\s*|\d+[.)]\s+|\(\S+\)\s*|RUN\s+(?:--\S+\s+)*|sudo\s+(?:-\w\s+)*|\w+=\S*\s+)*"
)
_PIP_COMMAND = re.compile(r"(?:\S*python[\d.]* -m |uv )?(?:\S*/)?(?:pip[\d.]*|mim) (?:-\S+ )*install (.*)")
_CONDA_COMMAND = re.compile(r"(?:\S*/)?(?:conda|mamba|micromamba) (?:env )?(?:install|create|update) (.*)")
_OPTION_WITH_VALUE = re.compile(
    r"-[ifrcenptbjC]|--(.*-url|find-links|requirement|constraint|editable|name|prefix|channel|file|target|timeout"
    r"|default-timeout|trusted-host|(no|only)-binary|.*-option|config-settings|cache-dir|upgrade-strategy|use-\w+"
    r"|branch|depth|python|retries|root-user-action|solver|progress-bar)"
)
_IMAGE_PACKAGES = {"pytorch/pytorch": "pytorch", "tensorflow/tensorflow": "tensorflow", "python": "python"}


class CommandReader:
    """A reader for one file of commands.

    In a script, every command applies. In a document, a second command that installs the framework is an alternative.
    Each command is read into its own builder, `step`, which is then merged or skipped.
    """

    def __init__(self, file: Path, root: Path, read_file: Callable[[Path], RequirementsBuilder]) -> None:
        self.is_document = file.suffix.lower() in (".md", ".rst", ".txt") or file.name.upper() in ("README", "INSTALL")
        self._file, self._root, self._read_file = file, root, read_file
        self._variables: dict[str, str] = {}
        self._clone_urls: dict[str, str] = {}
        self._working_directory = PurePosixPath()

    def read(self, text: str) -> RequirementsBuilder:
        builder = RequirementsBuilder()
        for line in iterate_logical_lines(text, self._file):
            for words in self._split_commands(line.text[:MAX_LINE_LENGTH]):
                step, command = RequirementsBuilder(), line.with_text(" ".join(words))
                self._interpret_command(step, command, words)
                if self.is_document and _is_alternative(step, command, builder):
                    builder.notes.skip(command, "another way to install the framework")
                elif step != RequirementsBuilder():
                    builder.merge(step, override=True)
        return builder

    def _split_commands(self, text: str) -> Iterator[list[str]]:
        for code in re.findall("`+([^`]+)`", text) if self.is_document and "`" in text else [text]:
            code = re.sub(r"\$\{?(\w+)\}?", lambda match: self._variables.get(match[1], match[0]), code)
            for command in re.findall(r"""(?:"[^"]*"|'[^']*'|[^;&|]|(?<=\w)&(?=\w+=))+""", code[:MAX_LINE_LENGTH]):
                command = re.sub(r"\s\d?>>?\s*(/\S*|$)", "", command.strip())
                try:
                    words = shlex.split(_COMMAND_PREFIX.sub("", command, count=1))
                except ValueError:
                    continue  # prose with an apostrophe
                if words:
                    yield words

    def _interpret_command(self, step: RequirementsBuilder, line: SourceLine, words: list[str]) -> None:
        if pip := _PIP_COMMAND.fullmatch(line.text):
            self._interpret_pip(
                step, line, words[words.index("install") + 1 :] if "install" in words else pip[1].split()
            )
        elif conda := _CONDA_COMMAND.fullmatch(line.text):
            self._interpret_conda(step, line, conda[1].split())
        elif re.match(r"\S*python[\d.]* setup\.py .*\b(install|develop|build_ext)\b", line.text):
            self._install_directory(step, line, ".", dependencies=True)
        elif re.match(r"apt(-get)? (-\S+ )*install ", line.text):
            for option, name in _parse_arguments(words[1:]):
                if not option and name != "install":
                    _add_apt_package(step, line.with_text(name))
        else:
            self._update_shell_state(step, line, words)

    def _update_shell_state(self, step: RequirementsBuilder, line: SourceLine, words: list[str]) -> None:
        """Track the working directory, clones, base image and variables."""
        clone_name = self._working_directory.name
        match words:
            case ["cd" | "WORKDIR" | "pushd", directory]:
                for part in PurePosixPath(directory).parts[:20]:
                    path = self._working_directory
                    self._working_directory = path.parent if part == ".." else PurePosixPath(*(path / part).parts[-20:])
            case ["git", "clone", *rest] if operands := [
                value for option, value in _parse_arguments(rest) if not option
            ]:
                refs = (f"@{value}" for option, value in _parse_arguments(rest) if option in ("-b", "--branch"))
                self._clone_urls[PurePosixPath(operands[-1]).name.removesuffix(".git")] = operands[0] + next(refs, "")
            case ["git", "checkout", ref, *_] if clone_name in self._clone_urls and not ref.startswith("-"):
                repository = re.sub(r"@[^/:]*$", "", self._clone_urls[clone_name])
                self._clone_urls[clone_name] = f"{repository}@{ref.removeprefix('tags/')}"
            case ["FROM", *rest] if rest and not self.is_document:
                _add_image(step, line.with_text(next((word for word in rest if not word.startswith("--")), "")))
            case ["ENV", name, value] if "=" not in name:
                self._update_shell_state(step, line, ["ENV", f"{name}={value}"])
            case ["ENV" | "ARG" | "export", *pairs] | [*pairs] if pairs and re.match(r"[A-Z_]\w*=", pairs[0]):
                for name, value in (pair.split("=", 1) for pair in pairs if "=" in pair):
                    # Only version numbers are substituted, so that no secret is copied into another line.
                    if re.fullmatch(r"(cu|v)?\d+(\.\d+){0,3}(\+\w+)?", value) and len(value) < 20:
                        self._variables[name] = value
                    elif words[0] in ("ENV", "export"):
                        add_variable(step, line.with_text(name), value)

    def _interpret_pip(self, step: RequirementsBuilder, line: SourceLine, words: list[str]) -> None:
        installs_path = any("/" in word or word == "." for word in words)
        for option, value in _parse_arguments(words):
            argument = line.with_text(f"{option} {value}".strip())
            url = split_url(value)[1] if option in ("", "-e", "--editable") else None
            if option in ("-r", "--requirement"):
                self._include_file(step, argument, value)
            elif url and not re.search(r"://|^git\+|\.(whl|gz|zip)$", url):
                self._install_directory(step, argument, url.partition("[")[0], dependencies="--no-deps" not in words)
            elif option in ("", "-e", "--editable", "-i", "-f", "--pre") or option.endswith(("-url", "-links")):
                _add_or_skip(add_pip_line, step, argument)
            elif option in ("-c", "--constraint") or (option == "--no-deps" and not installs_path):
                step.notes.skip(argument, PIP_OPTION)
        # A --find-links page in a command with one package is the origin of that package.
        if len(step.packages) == 1 and (flat_urls := [index.url for index in step.indexes.values() if index.flat]):
            step.origins[step.packages[0].name] = flat_urls[-1]

    def _interpret_conda(self, step: RequirementsBuilder, line: SourceLine, words: list[str]) -> None:
        for option, value in _parse_arguments(words):
            if option in ("-f", "--file"):
                self._include_file(step, line.with_text(f"{option} {value}"), value)
            elif option in ("-c", "--channel"):
                add_channel(step, line.with_text(value))
            elif not option:
                _add_or_skip(add_conda_spec, step, line.with_text(value))

    def _find_project_path(self, path: str, exists: Callable[[Path], bool]) -> Path | None:
        """Map `path`, which is inside an image or a clone, to its longest suffix that exists in the project."""
        parts = [part for part in (self._working_directory / path).parts if part not in ("/", "..") and len(part) < 200]
        parts, bases = parts[-10:], (self._root, self._file.parent)
        candidates = (base.joinpath(*parts[start:]) for start in range(len(parts) + 1) for base in bases)
        return next(filter(exists, candidates), None)

    def _find_clone_url(self, path: str) -> str | None:
        """Return the pip URL of the cloned repository that contains `path`, unless that is the project's own."""
        parts = (self._working_directory / path).parts
        for index, name in reversed(list(enumerate(parts))):
            if name in self._clone_urls:
                if name.lower() in _list_repository_names(self._root):
                    return None
                subdirectory = "/".join(parts[index + 1 :])
                return f"git+{self._clone_urls[name]}" + (f"#subdirectory={subdirectory}" if subdirectory else "")
        return None

    def _include_file(self, step: RequirementsBuilder, line: SourceLine, path: str) -> None:
        file = None if self._find_clone_url(path) else self._find_project_path(path, Path.is_file)
        if file and file.suffix in (".txt", ".in", ".yml", ".yaml") and not re.search("(?i)readme|install", file.name):
            step.merge(self._read_file(file), override=True)
        else:
            step.notes.skip(line, "not a file of this project")

    def _install_directory(self, step: RequirementsBuilder, line: SourceLine, path: str, *, dependencies: bool) -> None:
        if clone_url := self._find_clone_url(path):
            _add_or_skip(add_pip_line, step, line.with_text(clone_url))
            step.builds = {key: copy.replace(build, dependencies=dependencies) for key, build in step.builds.items()}
        elif directory := self._find_project_path(path, has_build_file):
            option = "" if dependencies else "--no-deps "
            step.local_installs.append(line.with_text(f"{option}./{directory.relative_to(self._root)}"))
        else:
            step.notes.skip(line, "not a directory of this project")


def _is_alternative(step: RequirementsBuilder, command: SourceLine, previous: RequirementsBuilder) -> bool:
    """Return whether `step` installs a non-CUDA build of the framework, or another build than `previous` did."""
    if not (framework := step.main_framework):
        return False
    if (step.unresolved_lines or "+cpu" in command.text) and not step.fallback_packages:
        return True
    is_repeated = framework == previous.main_framework and framework in step.names & previous.names
    return is_repeated and bool(step.find_conflicts(previous) or (step.cuda_hints and previous.cuda_hint))


@cache
def _list_repository_names(root: Path) -> set[str]:
    """Return the possible names of the project's repository: its directory, its remote and the words of its title."""
    readme, git_config = next(filter(Path.is_file, root.glob("README*")), None), root / ".git/config"
    title = read_file_head(readme).strip().partition(b"\n")[0] if readme else b""
    remotes = re.findall(rb"url = .*/(\S+)", read_file_head(git_config))[:1] if git_config.is_file() else []
    return {root.resolve().name.lower(), *re.findall(r"[\w-]+", b" ".join([title, *remotes]).decode("latin-1").lower())}


def _parse_arguments(words: list[str]) -> Iterator[tuple[str, str]]:
    """Yield (option, value) pairs. A positional argument has an empty option."""
    remaining = iter(words)
    for word in remaining:
        option, equals, value = word.partition("=")
        if not word.startswith("-"):
            yield "", word
        else:
            yield option, value if equals or not _OPTION_WITH_VALUE.fullmatch(option) else next(remaining, "")


def _add_or_skip(
    add: Callable[[RequirementsBuilder, SourceLine], None], step: RequirementsBuilder, line: SourceLine
) -> None:
    try:
        add(step, line)
    except InputError:
        step.notes.skip(line, "not a package")


def _add_apt_package(step: RequirementsBuilder, line: SourceLine) -> None:
    if debian_name := names.get_table("apt").get(line.text):
        step.apt.append(debian_name)
    elif python := re.fullmatch(r"python(3\.\d+)", line.text):
        add_pip_line(step, line.with_text(f"python=={python[1]}"))
    else:
        step.notes.skip(line, "a system package that a stack seldom needs; apt: adds it")


def _add_image(step: RequirementsBuilder, line: SourceLine) -> None:
    image, _, tag = line.text.partition("@")[0].rpartition(":")
    version = re.match(r"\d+\.\d+(\.\d+)?", tag)
    package = _IMAGE_PACKAGES.get(image.removeprefix("docker.io/"))
    if version and package:
        if "gpu" in tag and tag.startswith(("1.", "2.0.")):
            package += "-gpu"
        add_conda_spec(step, line, f"{package}={version[0]}")
        if cuda := re.search(r"cuda(\d+\.\d)", tag):
            step.add_cuda_hint(CudaPriority.BUILD, cuda[1], line)
    elif version and image.endswith("nvidia/cuda"):
        step.add_cuda_hint(CudaPriority.SYSTEM, version[0], line)
    else:
        step.notes.skip(line, "an image whose packages are not known")
