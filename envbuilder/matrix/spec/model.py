"""The model of matrix.yaml. Its docstrings and descriptions go into the JSON Schema, which editors display."""

import re
from typing import Annotated, Any, Literal, Self, get_args, override

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from envbuilder.errors import format_spelling_hint
from envbuilder.facts.recipes import SourceName, load_vendor_urls
from envbuilder.facts.workloads import load_builtin_workloads
from envbuilder.matrix.spec.fields import (
    AptPackage,
    Arch,
    ArchRange,
    BuildArch,
    Cuda,
    Date,
    Driver,
    GitRef,
    GitUrl,
    ImageName,
    IndexUrl,
    InputPattern,
    Name,
    OneOrMany,
    PackageName,
    PackageRequirement,
    ProjectPath,
    Python,
    Release,
    SingleLine,
    Size,
    Variable,
    VersionRange,
)
from envbuilder.matrix.spec.slurm import Slurm
from envbuilder.util.files import FrozenModel

DEFAULT_ARCHS = ("sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_120")
DEFAULT_BASE = "debian:bookworm-slim"
DEFAULT_GPU_WAIT_SECONDS = 300

type KeyPath = tuple[str | int, ...]
RuntimeName = Literal["auto", "docker", "podman", "apptainer", "host"]
Resolution = Literal["highest", "lowest"]
Sources = Annotated[OneOrMany[SourceName], Field(min_length=1)]
_WRAP_NULL = BeforeValidator(lambda value: [None] if value is None else value)
Seconds = Annotated[int, Field(gt=0, le=7 * 24 * 3600)]


def _validate_index_name(name: str) -> str:
    if name in (*get_args(SourceName), *load_vendor_urls()) or not re.fullmatch(r"[a-z][a-z0-9_]{0,40}", name):
        raise ValueError(f"'{name}' cannot name an index: it is reserved, or is not lower-case letters, digits and _")
    return name


def _accept_shorthand(key: str, section: type[FrozenModel]) -> BeforeValidator:
    """Return a validator that expands a string to `{key: string}`."""
    return BeforeValidator(
        lambda entry: {key: entry} if isinstance(entry, str) else entry, json_schema_input_type=section | str
    )


class IndexSpec(FrozenModel):
    url: IndexUrl = Field(description="A simple index, as for pip's --index-url.")
    flat: bool = Field(default=False, description="One page of links, as for pip's -f.")
    username_env: Variable | None = Field(default=None, description="The variable that contains the user name.")
    password_env: Variable | None = Field(default=None, description="The variable that contains the password or token.")


class SourceBuild(FrozenModel):
    """A package that is built from source, in the stack and after its frameworks."""

    git: GitUrl | None = Field(default=None, description="A repository. Default: the spec's directory.")
    ref: GitRef | None = Field(default=None, description="A branch, tag or commit; the lock records its commit.")
    path: ProjectPath = Field(default=".", description="The directory with pyproject.toml or setup.py.")
    requires: OneOrMany[PackageRequirement] = Field(default=(), description="Build tools beyond those it declares.")
    dependencies: bool = Field(default=True, description="false skips its declared runtime dependencies.")
    env: dict[Variable, SingleLine] = Field(default={}, description="Variables for the build only.")
    archs: OneOrMany[BuildArch] = Field(default=(), description="Such as 8.0+PTX or 9.0a. Default: the table's.")
    timeout: Seconds = Field(default=6 * 3600, description="Seconds before the build is stopped and fails.")

    @model_validator(mode="after")
    def _require_git_for_ref(self) -> Self:
        if self.ref and not self.git:
            raise ValueError("ref requires the git key")
        return self

    @override
    def __str__(self) -> str:
        repository = (self.git or "").rstrip("/").rpartition("/")[2].removesuffix(".git")
        return "/".join(part for part in (repository, self.path) if part not in ("", ".")) or "the project"


class SharedSettings(FrozenModel):
    """The keys that are valid at the top level and in a row. Each list of versions or values is an axis."""

    python: OneOrMany[Python] = Field(default=(), description="Default: the newest for which every pin has a build.")
    driver: OneOrMany[Driver] = Field(default=(), description="Rows that run only on, and are predicted for, a driver.")
    resolution: OneOrMany[Resolution] = Field(default=(), description="lowest takes each requirement's lower bound.")
    vary: dict[PackageName, Annotated[OneOrMany[Release | None], Field(min_length=1), _WRAP_NULL]] = Field(
        default={}, description="Versions of additional packages; null omits the package."
    )
    env: dict[Variable, Annotated[OneOrMany[SingleLine | None], Field(min_length=1), _WRAP_NULL]] = Field(
        default={}, description="Variables for builds and jobs; null leaves one unset."
    )
    packages: OneOrMany[PackageRequirement] = Field(default=(), description="Requirements, as pip reads them.")
    overrides: OneOrMany[PackageRequirement] = Field(default=(), description="Replace what other packages require.")
    origins: dict[PackageName, str] = Field(
        default={}, alias="from", description="Where a package comes from: a source, or one of indexes."
    )
    apt: OneOrMany[AptPackage] = Field(default=(), description="System packages, added to the base image.")
    build: OneOrMany[Annotated[SourceBuild, _accept_shorthand("path", SourceBuild)]] = Field(
        default=(), description="Packages to build from source, in order."
    )
    toolkit: Cuda | None = Field(default=None, description="The CUDA of nvcc. Default: the framework's.")
    pre: bool | None = Field(default=None, description="Allow pre-releases.")

    @field_validator("build", mode="before")
    @classmethod
    def _wrap_single_build(cls, entries: Any) -> Any:
        return [entries] if isinstance(entries, dict) else entries


class RowSettings(SharedSettings):
    """The keys that entries of `frameworks` and `stacks` share."""

    sources: Sources | None = Field(default=None, description="Overrides the top-level sources.")
    as_of: Date | None = Field(default=None, description="Overrides the top-level as_of.")
    repair: bool | None = Field(default=None, description="Overrides the top-level repair.")
    base: ImageName | None = Field(default=None, description="Overrides the top-level base.")
    arch: OneOrMany[Arch] = Field(default=(), description="The only GPUs that this row is for.")
    tags: OneOrMany[Name] = Field(default=(), description="For --tag and for rules.")
    companions: OneOrMany[PackageRequirement] = Field(
        default=(), alias="with", description="Packages added in their GPU build, and skipped if there is none."
    )


class FrameworkSpec(RowSettings):
    versions: OneOrMany[Release] = Field(min_length=1, description="Releases: 2.8.0, 2.8.* or latest.")
    cuda: OneOrMany[Cuda] | None = Field(default=None, description="Replaces the top-level cuda for this framework.")


class StackSpec(RowSettings):
    cuda: OneOrMany[Cuda] = Field(default=(), description="Default: the packages exactly as they are named.")


class Workload(FrozenModel):
    run: str | None = Field(default=None, min_length=1, description="A shell command, run in the project directory.")
    uses: OneOrMany[PackageRequirement] = Field(default=(), description="The workload is n/a in a stack without these.")
    cpu: bool = Field(default=True, description="false skips the CPU reference run.")
    timeout: Seconds = Field(default=600, description="Seconds before the workload is stopped and fails.")
    env: dict[Variable, SingleLine] = Field(default={}, description="Variables, as plain text.")
    secrets: OneOrMany[Variable] = Field(default=(), description="Host variables for the job, redacted in logs.")
    gpus: int = Field(default=1, ge=1, le=64, description="How many GPUs of the architecture it needs at once.")
    shm: Size | None = Field(default=None, description="The size of /dev/shm, such as 8g.")
    data: OneOrMany[SingleLine] = Field(default=(), description="Host paths to mount read-only, at the same paths.")
    network: bool = Field(default=False, description="Allow network access.")
    inputs: OneOrMany[InputPattern] | None = Field(
        default=None,
        # Pins contain the digests of workloads that were written without this key.
        exclude_if=lambda inputs: inputs is None,
        description="Globs of all the files that it reads; a pass is reused while they are unchanged. Default: never.",
    )


class Ci(FrozenModel):
    runners: dict[Arch, Annotated[OneOrMany[SingleLine], Field(min_length=1)]] = Field(
        default={}, description="Each GPU's runner labels. Default: self-hosted and the architecture, for every GPU."
    )
    shards: int = Field(default=1, ge=1, le=256, description="The maximum number of jobs for one architecture.")


class CellRule(FrozenModel):
    """A rule that matches the results for which all of its conditions are true."""

    stack: OneOrMany[str] = Field(default=(), description="Stack names; * is a wildcard.")
    packages: OneOrMany[PackageRequirement] = Field(default=(), description="All of these are in the stack.")
    cuda: OneOrMany[VersionRange] = Field(default=(), description='A CUDA version, or a range such as "<11".')
    python: OneOrMany[VersionRange] = Field(default=(), description="A Python version or range.")
    arch: OneOrMany[ArchRange] = Field(default=(), description='A GPU, or a range such as ">=sm_90".')
    driver: OneOrMany[VersionRange] = Field(default=(), description="A value or range of the driver axis.")
    env: dict[Variable, SingleLine] = Field(default={}, description="All of these variables have these values.")
    tags: OneOrMany[Name] = Field(default=(), description="The row has one of these tags.")
    workload: OneOrMany[str] = Field(default=(), description="Workload names; * is a wildcard.")
    reason: str = Field(min_length=1, description="Shown in the table.")

    @model_validator(mode="after")
    def _require_condition(self) -> Self:
        if not any(value for name, value in self if name != "reason"):
            raise ValueError(
                "a rule needs a condition: stack, packages, cuda, python, arch, driver, env, tags or workload"
            )
        return self


def _create_error(key_path: KeyPath, message: str) -> Any:
    return {"type": "value_error", "loc": key_path, "input": key_path[-1], "ctx": {"error": message}}


def _expand_versions_shorthand(entry: Any) -> Any:
    return {"versions": entry} if isinstance(entry, list | str) else entry


def _validate_workloads(entries: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Accept a list of built-in names too, and report each invalid name at its own location."""
    entries = [entries] if isinstance(entries, str) else entries
    index_by_name = {}
    if isinstance(entries, list) and all(isinstance(name, str) for name in entries):
        index_by_name = {name: index for index, name in enumerate(entries)}
        entries = dict.fromkeys(entries)
    if not isinstance(entries, dict):
        return validate(entries)
    entries = {name: {"run": body} if isinstance(body, str) else body or {} for name, body in entries.items()}
    errors: list[Any] = [
        _create_error((index_by_name.get(name, name),), message)
        for name, body in entries.items()
        if isinstance(body, dict) and (message := _find_workload_error(name, body))
    ]
    try:
        workloads = validate(entries)
    except ValidationError as error:
        errors += error.errors()
    if errors:
        raise ValidationError.from_exception_data("workloads", errors)
    return workloads


def _find_workload_error(name: str, body: dict[str, Any]) -> str | None:
    if name in (builtin_names := load_builtin_workloads()):
        if any(body.get(key) for key in ("run", "uses", "secrets", "gpus", "data", "network", "inputs")):
            return f"'{name}' is built in and takes only timeout, cpu, env and shm; give your own another name"
        return None
    if body.get("run"):
        return None
    hint = format_spelling_hint(name, builtin_names) or f" ({', '.join(builtin_names)}) and has no run: command"
    return f"'{name}' is not a built-in workload{hint}"


def _validate_format(number: int) -> int:
    if number != 1:
        raise ValueError(f"this envbuilder reads format 1, not {number}; upgrade it")
    return number


class Spec(SharedSettings):
    """A matrix of CUDA x framework x GPU architecture, for envbuilder."""

    format: Annotated[int, AfterValidator(_validate_format)] = Field(default=1, description="The format version.")
    cuda: OneOrMany[Cuda] = Field(default=(), description="Crossed with frameworks. Default: each release's default.")
    arch: OneOrMany[Arch] = Field(
        default=DEFAULT_ARCHS, min_length=1, description="GPUs, by product name or compute capability."
    )
    frameworks: dict[
        PackageName,
        Annotated[
            FrameworkSpec,
            BeforeValidator(_expand_versions_shorthand, json_schema_input_type=FrameworkSpec | OneOrMany[Release]),
        ],
    ] = Field(default={}, description="One stack for each version and CUDA.")
    stacks: dict[Name, StackSpec] = Field(default={}, description="Additional rows, each with explicit packages.")
    workloads: Annotated[
        dict[Name, Workload],
        Field(min_length=1),
        WrapValidator(_validate_workloads, json_schema_input_type=dict[str, Workload | str | None] | OneOrMany[str]),
    ] = Field(
        default_factory=lambda: dict.fromkeys(load_builtin_workloads(), Workload()),
        description="Default: all built-in ones.",
    )
    exclude: tuple[CellRule, ...] = Field(default=(), description="Results that are not run, and shown as n/a.")
    expect: tuple[CellRule, ...] = Field(default=(), description="Known failures: run and shown, but they fail no run.")
    sources: Sources = Field(default=("pypi", "vendor", "conda-forge"), description="Where builds come from, in order.")
    indexes: dict[
        Annotated[str, AfterValidator(_validate_index_name)], Annotated[IndexSpec, _accept_shorthand("url", IndexSpec)]
    ] = Field(default={}, description="Additional package indexes, for `from`.")
    as_of: Date | None = Field(default=None, description="Resolve as of the end of this day (UTC).")
    repair: bool = Field(default=True, description="Add what a framework needs but does not declare.")
    runtime: RuntimeName = Field(default="auto", description="auto selects the first that responds.")
    base: ImageName = Field(default=DEFAULT_BASE, description="The image that stacks run on.")
    fail_on: Literal["fail", "regression", "never"] = Field(default="fail", description="What makes a run exit 1.")
    ci: Ci = Field(default_factory=Ci, description="For `plan --format github`.")
    slurm: Slurm | None = Field(default=None, description="Run on a Slurm cluster.")
    gpu_wait: int = Field(
        default=DEFAULT_GPU_WAIT_SECONDS, ge=0, description="Seconds to wait for a GPU that is in use."
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_ignored_keys(cls, content: Any) -> Any:
        """Drop the keys that start with x-, which only define anchors, and the known keys that have no value."""
        if not isinstance(content, dict):
            return content
        return {
            key: value
            for key, value in content.items()
            if not key.startswith("x-") and (value is not None or key not in cls.model_fields)
        }

    @model_validator(mode="after")
    def _validate_rows(self) -> Self:
        if not self.frameworks and not self.stacks:
            raise ValueError("there is nothing to test: add frameworks or stacks")
        rows: dict[KeyPath, SharedSettings] = {(): self}
        rows |= {("frameworks", name): row for name, row in self.frameworks.items()}
        rows |= {("stacks", name): row for name, row in self.stacks.items()}
        valid_origins = [*get_args(SourceName), *self.indexes]
        errors = [
            _create_error(
                (*key_path, "from", package),
                f"'{origin}' is not a source or an index{format_spelling_hint(origin, valid_origins)}",
            )
            for key_path, row in rows.items()
            for package, origin in row.origins.items()
            if origin not in valid_origins
        ]
        errors += [
            _create_error(("stacks", name), "'packages' is missing")
            for name, stack in self.stacks.items()
            if not any(settings.packages or settings.build or settings.vary for settings in (self, stack))
        ]
        if errors:
            raise ValidationError.from_exception_data("spec", errors)
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> Any:
        schema = handler(core_schema)
        handler.resolve_ref_schema(schema)["patternProperties"] = {"^x-": {}}
        return schema


SECTION_MODELS: dict[str, type[FrozenModel]] = {
    "frameworks": FrameworkSpec,
    "stacks": StackSpec,
    "workloads": Workload,
    "exclude": CellRule,
    "expect": CellRule,
    "indexes": IndexSpec,
    "ci": Ci,
    "slurm": Slurm,
    "build": SourceBuild,
}
