"""Write the GitHub Actions workflow."""

import json
import re
from importlib.metadata import distribution
from pathlib import Path

from packaging.direct_url import DirectUrl

from envbuilder.errors import InputError
from envbuilder.matrix.project.ignore_rules import find_repository_root
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.spec.model import Spec
from envbuilder.matrix.spec.secrets import list_credential_names, list_secret_names
from envbuilder.util.files import render_template, write_text_atomically
from envbuilder.util.redaction import strip_url_credentials


def write_workflow(spec_file: Path, spec: Spec) -> list[str]:
    """Write the workflow for `spec_file` unless it exists. Return the messages for the user."""
    directory = Project(spec_file).directory
    repository = find_repository_root(directory) or directory
    relative_path = (directory / spec_file.name).relative_to(repository)
    if not re.fullmatch(r"[\w./ +-]+", relative_path.as_posix()):
        raise InputError(f"A workflow cannot name {relative_path}: use only letters, digits and . _ + - in its path")
    name = "-".join(["envbuilder", *relative_path.with_suffix("").parts]).removesuffix("-matrix")
    file = repository / ".github/workflows" / f"{name}.yml"
    if file.exists():
        raise InputError(f"{file} exists already and was not modified. Delete it to regenerate it.")
    credentials = list_credential_names(spec)
    secrets = sorted(credentials | list_secret_names(spec))
    requirement = _get_envbuilder_requirement()
    text = render_template(
        "workflow.yml.j2",
        name=name,
        spec=relative_path.as_posix(),
        directory=relative_path.parent.as_posix(),
        source=requirement,
        credentials=sorted(credentials),
        secrets=secrets,
    )
    write_text_atomically(file, text)
    steps = ["Under Settings > Pages, choose GitHub Actions as the source."]
    if not spec.ci.runners:
        steps.append(
            "Label each self-hosted runner with its architecture (sm_89), or list runners under `ci` in the spec."
        )
    if not requirement:
        steps.append(
            "Set the repository variable ENVBUILDER_SOURCE to a pip requirement for envbuilder, such as git+https://..."
        )
    if secrets:
        steps.append(f"Add the repository secrets {', '.join(secrets)}.")
    return [f"Wrote {file}. Before its first run:", *(f"- {step}" for step in steps)]


def _get_envbuilder_requirement() -> str | None:
    """Return the requirement that installed this envbuilder, if a runner can install it too."""
    installed = distribution("gpu-envbuilder")
    if not (text := installed.read_text("direct_url.json")):
        return f"gpu-envbuilder=={installed.version}"
    origin = DirectUrl.from_dict(json.loads(text))
    if origin.vcs_info and origin.url.startswith("https://"):
        return strip_url_credentials(f"git+{origin.url}@{origin.vcs_info.commit_id}")
    return None
