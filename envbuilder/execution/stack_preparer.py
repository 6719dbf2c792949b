"""Turns a lock into a stack that can run: its base system, packages, compilers and source builds."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import replace
from functools import partial
from pathlib import Path, PurePosixPath

from envbuilder.analysis.binaries.inspector import BinaryInspector
from envbuilder.analysis.prediction.source_builds import BuiltPackage
from envbuilder.analysis.prediction.stack_binaries import StackBinaries
from envbuilder.execution.bytecode import compile_bytecode, needs_bytecode
from envbuilder.execution.job_environment import PreparedStack
from envbuilder.execution.run_context import RunContext
from envbuilder.execution.runtimes.base import BaseSystem
from envbuilder.execution.runtimes.engine import ContainerEngine
from envbuilder.execution.runtimes.images import build_image
from envbuilder.execution.source_builder import BuildStep, SourceBuilder
from envbuilder.matrix.spec.model import Workload
from envbuilder.resolution.environment import add_built_packages, create_stack_environment, merge_environment
from envbuilder.resolution.model import Lock, Wheel
from envbuilder.resolution.render import IMAGE_BUILT_PACKAGES, IMAGE_PREFIX, IMAGE_TOOLCHAIN, RENDERED_FILE_NAMES
from envbuilder.store.installer import Installer, RuntimeSteps
from envbuilder.store.packages import ExtractedPackage
from envbuilder.util.concurrency import SingleFlightCache
from envbuilder.util.files import compute_digest


class StackPreparer:
    def __init__(self, context: RunContext, archs: Sequence[str], workloads: Iterable[Workload]) -> None:
        """Prepare stacks for `workloads`. Source builds target `archs`, unless a stack lists its own."""
        launcher, clients, progress = context.launcher, context.clients, context.progress
        self._context = context
        self._options = context.runtime_options
        self._runtime = launcher.runtime
        self._archs = archs
        self._has_user_command = any(workload.run for workload in workloads)
        self._installer = Installer(launcher.store, clients, context.exit_stack)
        self._builder = SourceBuilder(launcher, context.project, clients, context.exit_stack, progress)
        self._inspector = BinaryInspector(clients, progress)
        self._binaries: SingleFlightCache[StackBinaries] = SingleFlightCache()

    def prepare_stack(self, name: str, lock: Lock, *, cpu_only: bool = False) -> PreparedStack:
        """Install `lock` and run its source builds.

        Triton compiles only for a GPU, so with `cpu_only` the result may have `lacks_compilers`.
        """
        if self._options.uses_images:
            stack = self._prepare_image(name, lock)
        elif not self._needs_toolchain(lock):
            stack = self._install_in_store(name, lock)
        elif cpu_only and not (lock.built or lock.toolkit or self._installer.find_prefix(lock.toolchain_lock)):
            stack = replace(self._install_in_store(name, lock), lacks_compilers=True)
        else:
            stack = self._install_in_store(name, lock, compilers=True)
        return self._builder.add_builds(stack, name, lock, self._plan_builds(lock))

    def compute_environment_digest(self, lock: Lock) -> str:
        """Hash what the stack's jobs depend on besides `lock`: the base system, the variables and the source builds."""
        build_digests = [step.build_directory.name for step in self._plan_builds(lock)]
        return compute_digest(self._compute_system_digest(lock), build_digests)

    def find_built_packages(self, lock: Lock) -> list[BuiltPackage] | None:
        """Return the packages that were built from source for `lock`, or None if one is not built yet."""
        steps = self._plan_builds(lock)
        packages = self._builder.list_built_packages(steps)
        return packages if len(packages) == len(steps) else None

    def list_built_wheels(self, lock: Lock) -> list[Path]:
        wheels = [*step.build_directory.glob("wheel/*.whl") for step in self._plan_builds(lock)]
        return [wheel for wheel in wheels if not wheel.is_symlink()]

    def read_binaries(self, lock: Lock) -> StackBinaries:
        """Inspect the stack's binaries, once for all the stacks that differ only in their variables or driver."""
        built = self.find_built_packages(lock) or []
        key = lock.files_digest, lock.request.requirements, lock.toolchain, *(package.facts for package in built)
        return self._binaries.get(key, lambda: self._read_binaries(lock, built))

    def _read_binaries(self, lock: Lock, built: list[BuiltPackage]) -> StackBinaries:
        prefix = self._installer.find_prefix(lock, self._get_runtime_steps("", lock))
        packages = self._inspector.inspect_lock(lock, prefix, any_python=prefix is None)
        if built and not lock.cuda_libraries:
            # The built packages then load the CUDA libraries that came with the compilers.
            supplied = tuple(package for package in lock.toolchain if package.name.startswith(("cuda-cudart", "libcu")))
            compilers = self._installer.find_prefix(lock.toolchain_lock)
            packages += self._inspector.inspect_lock(replace(lock.toolchain_lock, conda=supplied), compilers)
        return StackBinaries.from_lock(lock, packages, [package.facts for package in built])

    def _install_in_store(
        self, name: str, lock: Lock, *, compilers: bool = False, bytecode: bool = True
    ) -> PreparedStack:
        steps = self._get_runtime_steps(name, lock, bytecode=bytecode)
        activity = f"installing {name} ({lock.download_size / 1e9:.1f} GB of packages)"
        with self._context.progress.track_activity(activity), ThreadPoolExecutor() as pool:
            installs = [pool.submit(self._installer.install_stack, name, lock, steps)]
            if compilers:
                installs.append(pool.submit(self._installer.install_stack, "(compilers)", lock.toolchain_lock))
            directories = [install.result() for install in installs]
        prefix, *toolchain = map(PurePosixPath, directories)
        system = self._prepare_system(lock)
        env = create_stack_environment(lock, prefix, system.search_path, *toolchain)
        return PreparedStack(
            str(prefix / "bin/python"),
            merge_environment(env, lock.request.env),
            lock.packages,
            directories=directories,
            image=system.image,
            files_digest=steps.get_prefix_digest(lock),
        )

    def _get_runtime_steps(self, name: str, lock: Lock, *, bytecode: bool = True) -> RuntimeSteps:
        bytecode = bytecode and needs_bytecode(lock)
        if not lock.sdists and not bytecode:
            return RuntimeSteps()
        system = self._prepare_system(lock)
        build_inputs = [lock.sdists, lock.request.env, system.digest] if lock.sdists else []
        return RuntimeSteps(
            compute_digest(self._runtime.name, bytecode, build_inputs),
            partial(self._build_wheel, name, lock),
            partial(compile_bytecode, self._context.launcher, system.image, lock.python or "") if bytecode else None,
        )

    def _build_wheel(self, name: str, lock: Lock, sdist: Wheel) -> ExtractedPackage:
        build_lock = lock.get_build_lock(sdist)
        tools = self._install_in_store("(build tools)", build_lock, bytecode=False)
        return self._builder.build_wheel(tools, name, build_lock, sdist, self._compute_system_digest(build_lock))

    def _prepare_image(self, name: str, lock: Lock) -> PreparedStack:
        options, context = self._options, self._context
        image = options.image
        if image is None:
            assert isinstance(self._runtime, ContainerEngine)
            directory, base = context.project.stacks_directory / name, options.base or lock.request.base
            with context.progress.track_activity(f"building the image of {name}"):
                image = build_image(
                    self._runtime,
                    name,
                    directory,
                    RENDERED_FILE_NAMES,
                    context.clients.urls,
                    options.build_network,
                    base,
                )
        toolchain = IMAGE_TOOLCHAIN if lock.toolchain else None
        env = create_stack_environment(lock, IMAGE_PREFIX, self._prepare_system(lock).search_path, toolchain)
        built_directories = [IMAGE_BUILT_PACKAGES] if options.image and lock.built else []
        env = add_built_packages(merge_environment(env, lock.request.env), built_directories)
        return PreparedStack(
            str(IMAGE_PREFIX / "bin/python"), env, lock.packages, image=image, files_digest=lock.files_digest
        )

    def _needs_toolchain(self, lock: Lock) -> bool:
        """Return whether a source build or a user's command may compile. No built-in workload does."""
        return bool(lock.toolchain and (lock.built or self._has_user_command))

    def _prepare_system(self, lock: Lock) -> BaseSystem:
        apt = () if self._options.uses_images else lock.request.apt
        return self._runtime.prepare_system(self._options.base or lock.request.base, apt)

    def _compute_system_digest(self, lock: Lock) -> str:
        env = create_stack_environment(lock, IMAGE_PREFIX, "", IMAGE_TOOLCHAIN if self._needs_toolchain(lock) else None)
        # Results and source builds depend on the prefix, which the lock's digests alone may not determine.
        install_inputs = filter(None, [self._get_runtime_steps("", lock).input_digest])
        system = self._prepare_system(lock)
        return compute_digest(self._options.images, system.digest, lock.request.apt, env, *install_inputs)

    def _plan_builds(self, lock: Lock) -> list[BuildStep]:
        if not lock.built or self._options.image:
            return []
        return self._builder.plan_steps(lock, lock.request.archs or self._archs, self._compute_system_digest(lock))
