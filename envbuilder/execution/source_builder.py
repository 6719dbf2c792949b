"""Source builds, which run inside their stack and are cached for each state of the sources."""

import copy
import shutil
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from uv import find_uv_bin

from envbuilder.analysis.binaries.model import PackageFacts
from envbuilder.analysis.prediction.source_builds import BuiltPackage, select_build_archs
from envbuilder.errors import MachineError, ResolutionError
from envbuilder.execution.build_output import find_first_error, move_output, read_built_package, unpack_built_wheel
from envbuilder.execution.build_tree import BuildTreeFactory
from envbuilder.execution.job import run_job
from envbuilder.execution.job_environment import PreparedStack, WorkingDirectory, change_tree_owner
from envbuilder.execution.launcher import Launcher
from envbuilder.execution.runtimes.base import Mount
from envbuilder.execution.tasks import Task
from envbuilder.facts import cuda as cuda_facts
from envbuilder.matrix.plan.request import SourcePackage
from envbuilder.matrix.project.project import Project
from envbuilder.matrix.spec.model import SourceBuild, Workload
from envbuilder.resolution.clients.clients import Clients
from envbuilder.resolution.clients.uv import BUILD_WHEEL_ARGUMENTS
from envbuilder.resolution.environment import ISOLATED_BUILD_ENVIRONMENT, add_built_packages, merge_environment
from envbuilder.resolution.model import Lock, Wheel, parse_python_version
from envbuilder.results.records import JobResult
from envbuilder.store.manifest import read_manifest, verify_manifest, write_manifest
from envbuilder.store.packages import ExtractedPackage
from envbuilder.util.concurrency import SingleFlightCache, get_cpu_count, get_total_memory
from envbuilder.util.files import compute_digest, write_text_atomically
from envbuilder.util.progress import Progress
from envbuilder.util.temporary_directory import remove_tree

_FACTS_FILE = "facts.json"
_NO_NVCC_STATUS = 86
_LOG_TAIL_LINES = 15
_FIND_NVCC = f"""
for CUDA_HOME in "$(dirname "$(command -v nvcc || :)")/.." /usr/local/cuda-"$RELEASE" /usr/local/cuda ""; do
  [ -n "$CUDA_HOME" ] || exit {_NO_NVCC_STATUS}
  if "$CUDA_HOME/bin/nvcc" --version 2>&1 | grep "release $RELEASE"; then break; fi
done
export CUDA_HOME CUDACXX="$CUDA_HOME/bin/nvcc" PATH="$PATH:$CUDA_HOME/bin"
"""
# This text is hashed into the cache key of every build, so any edit invalidates them all.
_BUILD = """
# NVIDIA's wheels lack the plain names that -lcublas looks for.
mkdir "$HOME/lib"
for library in "$CONDA_PREFIX"/lib/python3.*/site-packages/nvidia/*/lib/lib*.so.*; do
  name=${library##*/}; [ ! -e "$library" ] || ln -sf "$library" "$HOME/lib/${name%%.so.*}.so"
done
export LIBRARY_PATH="$HOME/lib${LIBRARY_PATH:+:$LIBRARY_PATH}"
pip() { python -m pip "$@" --no-deps --no-index --no-cache-dir; }
pip wheel --verbose --no-build-isolation --wheel-dir "$OUTPUT/wheel" .
pip install --quiet --no-compile --target "$OUTPUT/site" "$OUTPUT"/wheel/*.whl
"""
_BUILD_ISOLATED = f'"$HOME/uv" {BUILD_WHEEL_ARGUMENTS} --python "$CONDA_PREFIX/bin/python" --out-dir "$OUTPUT/wheel" .'


@dataclass(frozen=True)
class BuildStep:
    """One source build. `cache_directory` persists across source edits; `build_directory` is specific to each."""

    build: SourcePackage
    env: dict[str, str]
    cache_directory: Path
    build_directory: Path
    # True if the stack contains only build tools. The unpacked wheel is then linked into another stack.
    isolated: bool = False

    @property
    def output_directory(self) -> Path:
        """The only part of `build_directory` that the build job can write."""
        return self.build_directory / "output"

    @property
    def site_directory(self) -> Path:
        """The installed files of the built package."""
        return self.build_directory / "site"


class SourceBuilder:
    """Runs and caches source builds. Other processes cannot remove them until `exit_stack` closes."""

    def __init__(
        self, launcher: Launcher, project: Project, clients: Clients, exit_stack: ExitStack, progress: Progress
    ) -> None:
        self._launcher = launcher
        self._project = project
        self._trees = BuildTreeFactory(project, clients)
        self._exit_stack = exit_stack
        self._progress = progress
        self._build_semaphore = threading.Semaphore(2)
        self._failures: SingleFlightCache[JobResult | None] = SingleFlightCache()

    def plan_steps(self, lock: Lock, archs: Sequence[str], environment_digest: str) -> list[BuildStep]:
        """Return a step for each of `lock.built`. A build may use earlier ones, so its cache key includes theirs."""
        steps: list[BuildStep] = []
        root = self._launcher.store.claim_stack_directory(lock.files_digest) / "builds" / self._launcher.runtime.name
        settings = [environment_digest, lock.request.env, lock.toolchain, _BUILD]
        for build in lock.built:
            env = _create_build_environment(lock, build, archs)
            earlier_builds = [step.build_directory.name for step in steps]
            origin = build.commit or str(self._project.directory)
            cache_key = compute_digest(settings, earlier_builds, env, build.source.path, origin)[:16]
            build_key = compute_digest(cache_key, build.commit or self._trees.project_fingerprints)[:16]
            steps.append(BuildStep(build, env, root / cache_key, root / cache_key / build_key))
        return steps

    def list_built_packages(self, steps: Sequence[BuildStep]) -> list[BuiltPackage]:
        """Return the packages of those `steps` that have been built."""
        return [
            BuiltPackage(
                PackageFacts.model_validate_json(file.read_bytes()),
                step.build,
                step.env.get("TORCH_CUDA_ARCH_LIST", ""),
            )
            for step in steps
            if (file := step.build_directory / _FACTS_FILE).exists()
        ]

    def add_builds(self, stack: PreparedStack, name: str, lock: Lock, steps: Sequence[BuildStep]) -> PreparedStack:
        """Return `stack` with the package of each of `steps` added, or with `failed_build` set."""
        base_stack = stack
        for count, step in enumerate(steps, 1):
            if failure := self._ensure_built(stack, name, lock, step):
                return copy.replace(stack, env=merge_environment(stack.env, step.env), failed_build=failure)
            sites = [finished.site_directory for finished in steps[:count]]
            env = add_built_packages(base_stack.env, list(map(PurePosixPath, sites)))
            stack = copy.replace(base_stack, env=env, directories=[*base_stack.directories, *sites])
        return stack

    def build_wheel(
        self, tools: PreparedStack, name: str, build_lock: Lock, sdist: Wheel, environment_digest: str
    ) -> ExtractedPackage:
        """Build `sdist` for the stack `name` in `tools`, the installed `build_lock`, and return the wheel's files."""
        build = SourcePackage(
            source=SourceBuild(), commit=sdist.sha256, package=sdist.name, file=sdist.file, version=sdist.version
        )
        [step] = self.plan_steps(
            copy.replace(build_lock, built=(build,)), (), compute_digest(environment_digest, _BUILD_ISOLATED)
        )
        if failure := self._ensure_built(tools, name, build_lock, copy.replace(step, isolated=True)):
            tool_names = ", ".join(f"{tool.name} {tool.version}" for tool in build_lock.wheels) or "none"
            log_tail = "\n".join(failure.log.splitlines()[-_LOG_TAIL_LINES:])
            raise ResolutionError(
                f"{failure.message}\n{log_tail}\nThe build has only its locked tools ({tool_names}). If its script "
                "computes a further requirement, add that to `packages`; set its variables in `env`."
            )
        return ExtractedPackage(step.site_directory, read_manifest(step.site_directory) or {})

    def _ensure_built(self, stack: PreparedStack, name: str, lock: Lock, step: BuildStep) -> JobResult | None:
        self._exit_stack.enter_context(self._launcher.store.lock(f"{step.build_directory.name}.built", shared=True))
        return self._failures.get(step.build_directory, lambda: self._run_build(stack, name, lock, step))

    def _run_build(self, stack: PreparedStack, name: str, lock: Lock, step: BuildStep) -> JobResult | None:
        """Run the build of `step` unless it is cached. Return the job's result if it failed, and None otherwise."""
        build = step.build
        with self._launcher.store.lock(f"{step.cache_directory.name}.build"):
            if (step.build_directory / _FACTS_FILE).exists() and verify_manifest(step.site_directory) is not None:
                return None
            with self._build_semaphore, self._progress.track_activity(f"building {build} for {name}"):
                self._remove_unused_builds(step.cache_directory)
                remove_tree(step.build_directory)
                tree = step.cache_directory / "tree"
                original = self._trees.create_tree(build, tree)
                change_tree_owner(self._launcher, tree)
                step.output_directory.mkdir(parents=True)
                mounts = [
                    Mount(original),
                    *(
                        Mount(self._launcher.change_owner(path), writable=True)
                        for path in (tree, step.output_directory)
                    ),
                ]

                def prepare_job(scratch: Path) -> WorkingDirectory:
                    if step.isolated:
                        # A copy, because the original may be readable only by the invoking user.
                        self._launcher.change_owner(Path(shutil.copy(find_uv_bin(), scratch / "uv")))
                    return WorkingDirectory(tree / build.source.path, mounts)

                result = run_job(self._launcher, stack, self._create_task(lock, step), [], get_cpu_count(), prepare_job)
            if result.steps and result.steps[0].exit_description == f"exit status {_NO_NVCC_STATUS}":
                raise MachineError(
                    f"Building {build} needs nvcc {lock.toolkit}, and conda-forge has nvcc only from 12.0 on. Give "
                    f"the stack a `base` that has it (an nvidia/cuda:{lock.toolkit}.x-devel image), or install it for "
                    "--runtime host. `toolkit` names another release."
                )
            if not result.passed:
                self._progress.log_message(f"{name}: failed to build {build}.")
                message = f"Building {build} failed: {find_first_error(result)}"
                return copy.replace(result, message=message, build_failed=True)
            self._progress.log_message(f"{name}: built {build}; its wheel/ and build.log are in {step.build_directory}")
            _save_output(step, result.log)
            if build.commit:
                remove_tree(tree)
        return None

    def _create_task(self, lock: Lock, step: BuildStep) -> Task:
        uses_system_nvcc = (
            step.build.language == "cuda" and lock.toolkit and cuda_facts.get_major_version(lock.toolkit) < 12
        )
        memory_gb = get_total_memory() // 2**30
        # nvcc needs gigabytes of memory for each file that includes torch's headers.
        job_count = max(1, min(get_cpu_count(), memory_gb // 8))
        env = {} if "MAX_JOBS" in lock.request.env else {"MAX_JOBS": str(job_count)}
        env |= step.env | {"OUTPUT": str(step.output_directory), "RELEASE": lock.toolkit or ""}
        tool, script = "pip wheel", _FIND_NVCC + _BUILD if uses_system_nvcc else _BUILD
        if step.isolated:
            tool, script = "uv build", _BUILD_ISOLATED
            env |= ISOLATED_BUILD_ENVIRONMENT
        workload = Workload.model_construct(run=script, env=env, timeout=step.build.source.timeout)
        return Task("build", workload, "", display_command=f"{tool} {step.build}")

    def _remove_unused_builds(self, cache_directory: Path) -> None:
        for facts_file in cache_directory.glob(f"*/{_FACTS_FILE}"):
            with self._launcher.store.try_lock(f"{facts_file.parent.name}.built") as descriptor:
                if descriptor is not None and facts_file.parent.name != "tree":
                    facts_file.unlink()
                    remove_tree(facts_file.parent)


def _save_output(step: BuildStep, log: str) -> None:
    """Move a successful build's output to `step.build_directory`. The facts file, written last, marks it complete."""
    wheel_directory = step.build_directory / "wheel"
    move_output(step.build, step.output_directory / "wheel", wheel_directory)
    if step.isolated:
        unpack_built_wheel(step.build, wheel_directory, step.site_directory)
    else:
        move_output(step.build, step.output_directory / "site", step.site_directory)
    remove_tree(step.output_directory)
    write_manifest(wheel_directory)
    write_manifest(step.site_directory)
    write_text_atomically(step.build_directory / "build.log", log)
    write_text_atomically(step.build_directory / _FACTS_FILE, read_built_package(step.site_directory).model_dump_json())


def _create_build_environment(lock: Lock, build: SourcePackage, archs: Sequence[str]) -> dict[str, str]:
    source = build.source
    # The build tree has no git history from which to derive a version.
    version = parse_python_version(build.version or source.ref or "") if source.ref != build.commit else None
    env = {"SETUPTOOLS_SCM_PRETEND_VERSION": str(version or "0.0.0"), "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    if lock.toolkit:
        targets = source.archs or select_build_archs(lock.toolkit, archs)
        cmake_targets = [
            target.replace(".", "").removesuffix("+PTX") + ("" if "+PTX" in target else "-real") for target in targets
        ]
        # The build job has no GPU, so FORCE_CUDA makes it compile its CUDA code regardless.
        env |= {"TORCH_CUDA_ARCH_LIST": ";".join(targets), "CUDAARCHS": ";".join(cmake_targets), "FORCE_CUDA": "1"}
    return {name: lock.request.env.get(name, value) for name, value in env.items()} | source.env
