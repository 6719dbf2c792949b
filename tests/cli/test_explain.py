import gzip
import subprocess
import sys

import pytest

from envbuilder.analysis.diagnosis.cause import get_cause_definition
from tests.unit.analysis.diagnosis.test_explain import NO_KERNEL


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_command_reads_a_file(project, encoding):
    (project.directory / "job.log").write_bytes(f"époque 1\r\n{NO_KERNEL}\r\n".encode(encoding))
    first = project.run_json("explain", "job.log")["causes"][0]
    assert (first["cause"], first["blame"], first["evidence"]) == ("arch-not-built", "environment", NO_KERNEL)
    assert first["fix"] == get_cause_definition("arch-not-built").fix


def test_the_command_reads_standard_input_without_loading_the_models(project):
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    process = project.run_cli("explain", "-", stdin=NO_KERNEL)
    assert process.stdout.startswith("arch-not-built (blame: environment")
    assert "envbuilder.facts" in process.stderr
    assert "envbuilder.util.files" not in process.stderr


def test_the_command_reports_an_unrecognised_log(project):
    assert "Nothing in this log is recognised" in project.run_cli("explain", "-", stdin="all is well").stdout
    assert project.run_json("explain", "-", stdin="")["causes"] == []


@pytest.mark.parametrize("path", ["absent.log", "."])
def test_the_command_rejects_an_unreadable_path(project, path):
    assert f"'{path}'" in project.run_cli("explain", path, status=2).stderr


def test_compressed_log_on_standard_input_is_rejected():
    command = [sys.executable, "-m", "envbuilder", "explain", "-"]
    process = subprocess.run(command, input=gzip.compress(NO_KERNEL.encode()), capture_output=True)
    assert (process.returncode, process.stdout) == (2, b"")
    assert b"gzip -dc" in process.stderr
