"""A suggested stack, as requirements, as a diff and as an install command."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.recipes import get_framework_name, load_recipes
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.resolution.model import Lock

_ENVIRONMENT_NAME = "repaired"


@dataclass(frozen=True)
class Verification:
    # None if no workload could run on this machine.
    passed: bool | None
    detail: str


@dataclass(frozen=True)
class Suggestion:
    original: StackRequest
    lock: Lock
    # The packages that resolve to another version because of `lock.request.as_of`.
    backdated_pins: Sequence[str] = ()
    verification: Verification | None = None

    @property
    def python(self) -> str:
        return cuda_facts.get_minor_release(self.lock.python or "")

    @property
    def changed_release_count(self) -> int:
        """The number of frameworks whose release differs from the requested one."""
        requested = self.original.get_attributes().versions
        return sum(
            (requested.get(build.framework) or build.version).partition("+")[0] != build.version.partition("+")[0]
            for build in self.lock.builds
        )

    @property
    def packages(self) -> list[str]:
        """One requirement for each package, frameworks first. A user's pin that still applies is kept verbatim."""
        builds = {build.framework: build for build in self.lock.builds}
        by_name: dict[str, str] = {}
        for text in (*self._collect_added_requirements(), *self.lock.request.packages):
            requirement = Requirement(text)
            name = get_framework_name(requirement.name)
            if name in builds and not requirement.specifier:
                text = f"{requirement.name}=={builds[name].version}"
            if requirement.specifier or name not in by_name:
                by_name[name] = text
        return [text for _, text in sorted((name not in builds, text) for name, text in by_name.items())]

    def compute_diff(self) -> list[str]:
        before, after, reasons = self.original.packages, self.packages, self._collect_added_requirements()
        lines = [f"- {text}" for text in before if text not in after]
        lines += [
            f"+ {text}  # {reasons[text]}" if text in reasons else f"+ {text}" for text in after if text not in before
        ]
        lines += [f"+ {spec}  # from conda-forge" for spec in self._list_conda_specs()]
        if self.original.python and not cuda_facts.versions_match(self.original.python, self.python):
            lines += [f"- python {self.original.python}", f"+ python {self.python}"]
        return lines

    def format_install_command(self) -> str:
        conda_names = {package.pypi_name for package in self.lock.conda}
        names = {text: Requirement(text).name for text in self.packages}
        pip_arguments = [text for text, name in names.items() if canonicalize_name(name) not in conda_names]
        pip_arguments += [*self.lock.supplied.wheels, *[*("--find-links", page) for page in self.lock.vendor_pages]]
        steps = [shlex.join(["python", "-m", "pip", "install", *pip_arguments])] if pip_arguments else []
        if conda_specs := self._list_conda_specs():
            constraints = [text for text, name in names.items() if name in conda_names and name not in load_recipes()]
            create = ["conda", "create", "-n", _ENVIRONMENT_NAME, "-c", "conda-forge", f"python={self.python}", "pip"]
            steps = [shlex.join([*create, *conda_specs, *constraints]), f"conda activate {_ENVIRONMENT_NAME}", *steps]
            if self.lock.supplied.conda:
                steps.append('export LD_LIBRARY_PATH="$CONDA_PREFIX/lib:$LD_LIBRARY_PATH"')
        elif steps:
            steps = [f"python{self.python} -m venv {_ENVIRONMENT_NAME}", f". {_ENVIRONMENT_NAME}/bin/activate", *steps]
        if self.lock.supplied.wheels:
            directories = "$(python -c 'import nvidia; print(nvidia.__path__[0])')/*/lib"
            steps.append(f'export LD_LIBRARY_PATH="$(printf %s: {directories})$LD_LIBRARY_PATH"')
        return " && ".join(steps)

    def to_document(self) -> dict[str, object]:
        return {
            "packages": self.packages,
            "python": self.python,
            "cuda": self.lock.get_attributes().cuda,
            "source": next((build.source for build in self.lock.builds if build.source != "pypi"), "pypi"),
            "verdict": "works",
            "diff": self.compute_diff(),
            "install": self.format_install_command(),
            "verified": self.verification and self.verification.passed,
            "verification": self.verification and self.verification.detail,
        }

    def _collect_added_requirements(self) -> dict[str, str]:
        """Map each added requirement to its reason. Constraints on the same package are merged."""
        by_name: dict[str, tuple[Requirement, str]] = {}
        for repair in self.lock.repairs:
            requirement = Requirement(repair.requirement)
            if requirement.name not in load_recipes():
                merged, reason = by_name.get(requirement.name, (Requirement(requirement.name), repair.reason))
                merged.specifier &= requirement.specifier
                by_name[requirement.name] = merged, repair.reason if requirement.specifier else reason
        reasons = {str(requirement): reason for requirement, reason in by_name.values()}
        return reasons | dict.fromkeys(self.backdated_pins, f"as of {self.lock.request.as_of}")

    def _list_conda_specs(self) -> list[str]:
        names = {build.name for build in self.lock.builds if build.source == "conda-forge"}
        packages = (package for package in self.lock.conda if package.name in names)
        specs = [f"{package.name}={package.version}={package.build}" for package in packages]
        return [*specs, *(spec.replace(" ", "=") for spec in self.lock.supplied.conda)]
