"""Install the observers in a Python process of a job, and record the state in which the process exits."""

import atexit
import contextlib
import importlib.machinery
import importlib.util
import json
import os
import sys
import threading
from typing import Any, Callable, Dict, List, Optional

import envbuilder_crashes
from envbuilder_events import STEP_DIRECTORY, has_marker, read_text, record_event
from envbuilder_gpu import filter_cuda_libraries, find_gpu_use, read_mapped_files
from envbuilder_imports import BuiltPackageFinder, OriginChecker, is_installer
from envbuilder_status import is_stdout_broken, remove_status_file

_TOP_LEVEL_NAMES = ("<module>", "_run_module_as_main")


def _watch_unittest(module: Any) -> None:
    import envbuilder_unittest

    envbuilder_unittest.watch_unittest(module)


# Patched only once the job imports them: some libraries act differently when unittest is loaded.
_PATCH_BY_MODULE: Dict[str, Callable[[Any], None]] = {
    "unittest": _watch_unittest,
    "subprocess": envbuilder_crashes.watch_subprocesses,
    "multiprocessing.process": envbuilder_crashes.watch_worker_processes,
    "multiprocess.process": envbuilder_crashes.watch_worker_processes,
}


def watch_imports(checker: Optional[OriginChecker]) -> None:
    """Patch `_init_module_attrs`, through which every loader creates its modules, whatever the finder."""
    bootstrap: Any = sys.modules["_frozen_importlib"]
    initialize = bootstrap._init_module_attrs

    def watched_initialize(spec: Any, module: Any, **options: Any) -> Any:
        if checker:
            checker.check(spec)
        if spec.name in _PATCH_BY_MODULE and not isinstance(spec.loader, type):
            execute = spec.loader.exec_module

            def execute_and_patch(module: Any) -> None:
                del spec.loader.exec_module
                execute(module)
                _PATCH_BY_MODULE[spec.name](module)

            spec.loader.exec_module = execute_and_patch
        return initialize(spec, module, **options)

    bootstrap._init_module_attrs = watched_initialize
    for name, module in list(sys.modules.items()):
        if checker and getattr(module, "__spec__", None):
            checker.check(module.__spec__)
        if name in _PATCH_BY_MODULE:
            _PATCH_BY_MODULE[name](module)


class ExitRecorder:
    def __init__(self, site_directory: Optional[str]) -> None:
        self.site_directory = site_directory
        self.initial_pid = os.getpid()
        self.driver_loaded_at_fork = False
        self.gpu_use: List[Dict[str, str]] = []
        self.has_failure_status = False
        self.recorded_error: Optional[BaseException] = None

    def install(self) -> None:
        fork, exit_now, raise_exit = os.fork, os._exit, sys.exit

        def watched_fork() -> int:
            self.driver_loaded_at_fork = any(
                path.startswith(("/dev/nvidia", "/dev/dxg")) for path in read_mapped_files("self")
            )
            return fork()

        def watched_exit_now(status: int) -> Any:
            self.has_failure_status = int(status) != 0
            self.record()
            if not self.has_failure_status:
                remove_status_file()
            exit_now(status)

        def watched_raise_exit(status: Any = None) -> Any:
            __tracebackhide__ = True
            if threading.current_thread() is threading.main_thread():
                self.has_failure_status = bool(status)
            raise_exit(status)

        def watch_exec(execute: Callable[..., Any]) -> Callable[..., Any]:
            def watched_execute(*arguments: Any, **options: Any) -> Any:
                remove_status_file()
                return execute(*arguments, **options)

            return watched_execute

        envbuilder_crashes.watch_exit_status()
        atexit.register(self.record)
        # JAX drops its allocator in an atexit hook that runs before ours; this list comes before both.
        getattr(threading, "_register_atexit", id)(self.record)
        # multiprocessing's children end through os._exit, which skips atexit.
        replacements: Dict[str, Callable[..., Any]] = {"fork": watched_fork, "_exit": watched_exit_now}
        replacements.update(execv=watch_exec(os.execv), execve=watch_exec(os.execve))
        for name, function in replacements.items():
            envbuilder_crashes.replace_function(os, name, function)
        envbuilder_crashes.replace_function(sys, "exit", watched_raise_exit)

    def record(self) -> None:
        with contextlib.suppress(Exception):
            is_fork = os.getpid() != self.initial_pid
            error = _get_uncaught_exception()
            if error and error is not self.recorded_error:
                self.recorded_error = error
                if is_fork:
                    envbuilder_crashes.record_worker_crash("process", error, os.getppid())
                else:
                    envbuilder_crashes.record_process_crash(error)
            # An exception has its own event, and a closed pipe is no fault of the writer's.
            if error or is_stdout_broken():
                remove_status_file()
            files = read_mapped_files("self")
            # A fork inherits its parent's driver state, which it cannot use and must not touch.
            if not (self.gpu_use or (is_fork and self.driver_loaded_at_fork) or has_marker("report.json")):
                self.gpu_use = find_gpu_use(files)
            record_event(
                "exit",
                python=sys.prefix,
                in_stack=not self.site_directory or self.site_directory in map(os.path.realpath, sys.path),
                is_installer=is_installer(),
                failed=self.has_failure_status or error is not None,
                libraries=filter_cuda_libraries(files),
                gpu_use=[] if error else self.gpu_use,
            )


def _get_uncaught_exception() -> Optional[Exception]:
    """Return `sys.last_value`, unless pytest or a console set it to an exception that a function caught."""
    error, trace = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
    reached_top_level = trace is None or trace.tb_frame.f_code.co_name in _TOP_LEVEL_NAMES
    return error if isinstance(error, Exception) and reached_top_level else None


def run_hidden_sitecustomize() -> None:
    """Run the environment's own sitecustomize module, which envbuilder's shadows."""
    for directory in sys.path:
        spec = importlib.machinery.PathFinder.find_spec("sitecustomize", [directory])
        if spec and spec.loader and "envbuilder_watch" not in read_text(spec.origin or ""):
            spec.loader.exec_module(importlib.util.module_from_spec(spec))
            return


def install() -> None:
    """Install the observers. `envbuilder shell` has no step directory, and gets only the source builds."""
    settings = json.loads(read_text(os.path.join(STEP_DIRECTORY, "settings.json"))) if STEP_DIRECTORY else {}
    built = list(filter(None, os.environ.get("ENVBUILDER_BUILT", "").split(":")))
    if built:
        sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), BuiltPackageFinder(built))
    if not settings:
        return
    site_directory = settings["site_directory"]
    watch_imports(
        OriginChecker(site_directory, settings["trusted_directories"]) if settings["checks_origins"] else None
    )
    ExitRecorder(site_directory).install()
    envbuilder_crashes.watch_threads()
    envbuilder_crashes.watch_os_system()
    if "envbuilder_pytest" not in os.environ.get("PYTEST_PLUGINS", ""):
        os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, [os.environ.get("PYTEST_PLUGINS"), "envbuilder_pytest"]))


# Python reaches this module by up to three routes, and imports it once.
install()
