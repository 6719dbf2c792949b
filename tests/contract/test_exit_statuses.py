"""The exit statuses of docs/commands.md. test_json_documents.py has 0, 1 and 2 for each command."""

import signal

from tests.support.project import wait_until


def test_a_failing_index_exits_3(project, index):
    index.fixed_response = (403, b"")
    project.env["UV_DEFAULT_INDEX"] = index.url
    project.write_workloads("runtime: host", hello="true")
    assert [result["state"] for result in project.get_results(status=3)] == ["error"]


def test_a_missing_required_gpu_exits_3_with_an_error_document(project):
    project.write_workloads("runtime: host", hello="true")
    assert list(project.run_json("run", "--require-gpu", "4060", status=3)) == ["error"]


def test_an_unknown_option_exits_2(project):
    project.run_cli("run", "--no-such-option", status=2)


def test_an_interrupt_exits_130(project, tmp_path):
    project.write_workloads("runtime: host", slow=f"touch {tmp_path}/started; sleep 100")
    with project.start_cli("run") as process:
        wait_until((tmp_path / "started").exists)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 130
