"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

DEFAULT_SPEC_FILE = Path("matrix.yaml")

SpecFile = Annotated[Path, Option("--file", "-f", help="The spec; outputs are written in its directory.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Stacks = Annotated[
    list[str] | None, Option("--stack", metavar="NAME", help="Only this stack; * is a wildcard. Repeatable.")
]
Tags = Annotated[list[str] | None, Option("--tag", metavar="NAME", help="Only the rows with this tag. Repeatable.")]
Archs = Annotated[list[str] | None, Option("--arch", metavar="NAME", help="Only this GPU architecture. Repeatable.")]
Workloads = Annotated[list[str] | None, Option("--workload", metavar="NAME", help="Only this workload. Repeatable.")]
Gpus = Annotated[list[str] | None, Option("--gpu", metavar="NAME", help="A GPU, such as 'RTX 4060'. Repeatable.")]
RuntimeChoice = Annotated[
    Literal["auto", "docker", "podman", "apptainer", "host"] | None, Option(help="Default: the spec's, or auto.")
]
BaseImage = Annotated[str | None, Option(metavar="IMAGE", help="The image that stacks run on.")]
