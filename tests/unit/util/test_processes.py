"""Timeouts, cancellation and logging of commands and requests. Every secret here is made up."""

import logging
import os

import pytest

from envbuilder.util import debug_log
from envbuilder.util.concurrency import interrupt_event
from envbuilder.util.http_client import HttpClient
from envbuilder.util.processes import CommandTimeoutError, run_command


def test_a_command_is_stopped_at_its_timeout():
    with pytest.raises(CommandTimeoutError, match=r"sleep did not finish within 0\.1 seconds"):
        run_command(["sleep", "600"], timeout_seconds=0.1)


def test_only_a_cleanup_command_runs_after_an_interrupt():
    interrupt_event.set()
    try:
        with pytest.raises(KeyboardInterrupt):
            run_command(["true"])
        assert run_command(["sh", "-c", "sleep 0.3; echo ran"], cancellable=False).stdout == "ran\n"
    finally:
        interrupt_event.clear()


def test_large_input_reaches_a_slow_reader():
    assert run_command(["sh", "-c", "sleep 0.3; cat"], stdin="x" * 2**20).stdout == "x" * 2**20


def test_output_is_text_unless_a_decoder_is_given():
    command = ["printf", r"a\r\n\377"]
    assert run_command(command).stdout == "a\n\ufffd"
    assert os.fsencode(run_command(command, decode=os.fsdecode).stdout) == b"a\r\n\xff"


def test_commands_and_requests_are_logged_without_secrets(index, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG, "envbuilder")
    monkeypatch.setattr(debug_log, "_secret_names", set())
    monkeypatch.setenv("SERVICE_LOGIN", "madeup declared value")
    debug_log.register_secret_names(["SERVICE_LOGIN"])
    url = f"{index.url.replace('//', '//user:madeup@')}/simple/"
    run_command(["true", url, "madeup declared value", "--password", "madeup"], stdin="madeup")
    HttpClient().get(f"{url}?x=madeup", {})
    assert [record.getMessage() for record in caplog.records if record.name.startswith("envbuilder.")] == [
        f"$ true {index.url}/simple/ '<SERVICE_LOGIN>' --password [secret]",
        f"GET {index.url}/simple/",
    ]
