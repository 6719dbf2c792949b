"""The entry point: global options, error documents, start-up and logging."""

import json
import re
import subprocess
import sys

import pytest

from envbuilder.cli.app import COMMANDS

DEBUG_LINE = re.compile(r"(?m)^\d\d:\d\d:\d\d\.\d{3} DEBUG ")
# Sends a signal when the first library is imported.
INTERRUPT_SCRIPT = """
import runpy, signal, sys
sys.addaudithook(lambda event, args: event == "import" and args[0] == "typer" and signal.raise_signal(signal.{name}))
runpy.run_module("envbuilder", run_name="__main__")
"""
# Logs at DEBUG from a library, as charset_normalizer does, whenever the results directory is accessed.
NOISY_NOXFILE = """
import logging, sys
from envbuilder.sessions import add_sessions
logger = logging.getLogger("charset_normalizer")
sys.addaudithook(lambda event, args: event == "open" and "/results/" in str(args[0]) and logger.debug("library noise"))
add_sessions()
"""


def run_python(project, *arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=project.directory, env=project.env, capture_output=True, text=True)


def test_help_lists_the_commands_in_order(project):
    listing = project.run_cli("--help").stdout.partition("Commands:")[2]
    assert [line.split()[0] for line in listing.strip().splitlines()] == list(COMMANDS)
    assert "Usage:" in project.run_cli(status=2).stderr


@pytest.mark.parametrize("arguments", ["--help", "run --help", "--version"])
def test_help_does_not_import_pydantic(project, arguments):
    process = run_python(project, "-X", "importtime", "-m", "envbuilder", *arguments.split())
    assert process.returncode == 0
    assert "typer" in process.stderr
    assert "pydantic" not in process.stderr


def test_explaining_a_log_does_not_import_the_spec_models(project):
    project.write_file("job.log", "CUDA error: no kernel image is available for execution on the device\n")
    process = run_python(project, "-X", "importtime", "-m", "envbuilder", "explain", "job.log")
    assert "arch-not-built" in process.stdout
    assert "envbuilder.matrix" not in process.stderr


@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM"])
def test_an_interrupt_during_the_first_imports_prints_no_traceback(project, signal_name):
    process = run_python(project, "-c", INTERRUPT_SCRIPT.format(name=signal_name), "plan")
    assert (process.returncode, process.stderr) == (130, "Interrupted.\n")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [("run --bogus", "No such option"), ("run --jobs 0", "--jobs"), ("explain", "FILE")],
)
def test_a_usage_error_prints_an_error_document(project, arguments, expected_message):
    process = project.run_cli(*arguments.split(), "--json", status=2)
    assert expected_message in json.loads(process.stdout)["error"]
    assert expected_message in process.stderr


def test_options_of_a_child_command_are_ignored(project):
    process = project.run_cli("doctor", "--gpu", "Ampere", "--", "true", "--json", status=2)
    assert process.stdout == ""
    assert list(project.run_json("doctor", "--gpu", "Ampere", "--", "true", status=2)) == ["error"]


@pytest.mark.parametrize(("arguments", "is_verbose"), [("-v lock", True), ("lock --verbose", True), ("lock", False)])
def test_verbose_logs_subprocesses_and_requests_to_stderr(project, private_store, arguments, is_verbose):
    project.write_workloads(hello="true")
    process = project.run_cli(*arguments.split(), "--json")
    assert json.loads(process.stdout)["stacks"][0]["state"] == "locked"
    assert bool(DEBUG_LINE.search(process.stderr)) == is_verbose
    assert ("pip compile" in process.stderr) == is_verbose


def test_nox_shows_only_envbuilders_debug_records_and_only_on_request(project):
    project.write_workloads("runtime: host", hello="true")
    project.write_file("noxfile.py", NOISY_NOXFILE)
    quiet_output = project.run_cli("-s", "matrix", program="nox").stderr
    verbose_output = project.run_cli("-s", "matrix", "--", "-v", "--rerun", program="nox").stderr
    assert not DEBUG_LINE.search(quiet_output)
    assert DEBUG_LINE.search(verbose_output)
    assert "library noise" not in quiet_output + verbose_output


@pytest.mark.parametrize(("line", "expected"), [("envbuilder su", "suggest"), ("envbuilder run --verb", "--verbose")])
def test_shell_completion(project, line, expected):
    project.env |= {"_ENVBUILDER_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    assert project.run_cli().stdout.split() == [expected]


@pytest.mark.parametrize("arguments", ["--stack typo", "--arch sm_50", "--baseline missing", "--shard 1/1 --tag typo"])
def test_invalid_options_keep_the_shard_markers(project, arguments):
    project.write_workloads("runtime: host", hello="true")
    project.run_cli("run", "--shard", "1/1")
    [marker] = project.directory.glob("results/shard-*.json")
    project.run_cli("run", *arguments.split(), status=2)
    assert marker.exists()
    project.run_cli("run", "--shard", "1/1", "--require-gpu", "sm_89", status=3)
    assert not marker.exists()
