"""The `slurm` section of matrix.yaml: the cluster resources to request for each architecture."""

import math
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from envbuilder.facts.gpus import parse_architecture
from envbuilder.matrix.spec.fields import Arch, OneOrMany, SingleLine, Size, require_pattern
from envbuilder.util.files import FrozenModel

# A job is one task on one node, which envbuilder names, tracks and retries itself.
_RESERVED_OPTIONS = (
    "array chdir clusters error export export-file gpus gpus-per-node gpus-per-task job-name no-requeue nodes ntasks "
    "ntasks-per-node output parsable quiet requeue signal test-only wait wrap"
)
_KEY_BY_OPTION = {"mem": "memory", "cpus-per-task": "cpus"}


def parse_time_limit(text: str) -> int | None:
    """Return the minutes of a time limit in any of Slurm's formats, or None if `text` is not one."""
    match = re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,6}(?::\d\d?){0,2})", text, re.ASCII)
    if not match:
        return None
    parts = [int(part) for part in match[2].split(":")]
    unit_seconds = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    seconds = sum(count * unit for count, unit in zip(parts, unit_seconds, strict=False))
    return math.ceil(int(match[1] or 0) * 1440 + seconds / 60)


def _validate_time_limit(text: Any) -> int:
    if not (minutes := parse_time_limit(str(text))):
        raise ValueError(f"{text!r} is not a time limit such as 90 (minutes), 2:00:00 or 1-12")
    return minutes


def _validate_option_name(name: str) -> str:
    name = name.removeprefix("--")
    if not re.fullmatch(r"[a-z][a-z-]{1,40}", name):
        raise ValueError(f"{name!r} is not the long name of an sbatch option, such as reservation")
    if name in _RESERVED_OPTIONS.split():
        raise ValueError(f"{name} is not allowed in a spec: envbuilder gives each job one node and its workloads' GPUs")
    if _KEY_BY_OPTION.get(name, name) in Placement.model_fields:
        raise ValueError(f"write {name} as {_KEY_BY_OPTION.get(name, name)}:, outside options")
    return name


NameList = Annotated[str, require_pattern(r"\w[\w.@+,-]{0,200}", "is not a name in Slurm, or a list such as a,b")]
Constraint = Annotated[
    str, require_pattern(r"[\w(\[][\w.:=+&|,*()\[\]-]{0,400}", "is not a constraint such as a100|h100")
]
Gres = Annotated[str, require_pattern(r"[A-Za-z]\w{0,40}(:[\w.+-]{1,80}){0,2}", "is not a gres such as gpu:a100")]
Minutes = Annotated[int, BeforeValidator(_validate_time_limit), WithJsonSchema({"type": ["string", "integer"]})]


class Placement(FrozenModel):
    """The resources that a job requests from Slurm."""

    partition: NameList | None = Field(default=None, description="One partition, or a comma-separated list.")
    constraint: Constraint | None = Field(default=None, description="Node features, as for sbatch -C.")
    gres: Gres | None = Field(default=None, description="Such as gpu:a100; the count follows from the workloads.")
    account: NameList | None = Field(default=None, description="The account to charge.")
    qos: NameList | None = Field(default=None, description="The quality of service.")
    time: Minutes | None = Field(default=None, description="As for sbatch -t. Default: the workloads' timeouts.")
    memory: Size | None = Field(default=None, description="For each job, such as 32g. Default: the cluster's.")
    cpus: int | None = Field(default=None, ge=1, le=4096, description="For each job. Default: the cluster's.")
    setup: OneOrMany[str] = Field(default=(), description="Shell lines to run first on the node, like module load.")
    options: dict[Annotated[str, AfterValidator(_validate_option_name)], SingleLine] = Field(
        default={}, description="Additional sbatch options by their long names; true for one that takes no value."
    )

    def with_defaults(self, defaults: Placement) -> Placement:
        """Return this placement with unset fields taken from `defaults`. `setup` and `options` are combined."""
        values = {
            name: getattr(self if name in self.model_fields_set else defaults, name) for name in Placement.model_fields
        }
        combined: dict[str, Any] = {"setup": defaults.setup + self.setup, "options": defaults.options | self.options}
        return Placement.model_construct(**values | combined)


class Slurm(Placement):
    """Runs the matrix on a Slurm cluster. These settings apply to every job."""

    arch: dict[Arch, Placement] = Field(min_length=1, description="Placements by GPU. Other GPUs are only predicted.")
    controls: Placement = Field(default=Placement(), description="The placement of CPU reference runs, with no GPU.")
    max_jobs: int = Field(default=8, ge=1, le=500, description="The maximum number of queued and running jobs.")
    retries: int = Field(default=2, ge=0, le=20, description="How often a pre-empted or lost job is retried.")
    trust_nodes_for: int = Field(
        default=0, ge=0, description="Seconds for which a node that has not restarted is assumed to keep its driver."
    )
    by_default: bool = Field(default=True, description="false runs on this machine unless --slurm is given.")

    @field_validator("arch", mode="wrap")
    @classmethod
    def _reject_duplicate_archs(cls, entries: Any, validate: Any) -> Any:
        placements = validate(entries)
        name_by_arch: dict[str, str] = {}
        for name in entries:
            if (previous := name_by_arch.setdefault(arch := parse_architecture(name), name)) != name:
                raise ValueError(f"{previous} and {name} are both {arch}; keep one, with a constraint such as a|b")
        return placements

    @model_validator(mode="after")
    def _reject_gres_for_controls(self) -> Self:
        if self.controls.gres:
            raise ValueError("controls run with no GPU, so they cannot have a gres")
        return self
