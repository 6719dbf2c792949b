import json
import os

from tests.support.project import read_log


def test_a_container_is_unprivileged_and_offline(project, runtime):
    project.write_file(
        "inspect_process.py",
        """
        import json, os, shutil
        status = dict(line.split(":", 1) for line in open("/proc/self/status"))
        values = [os.getuid(), int(status["CapBnd"], 16), int(status["NoNewPrivs"])]
        print(json.dumps([*values, shutil.disk_usage("/dev/shm").total, open("/proc/net/route").readlines()[1:]]))
        """,
    )
    project.write_workloads(runtime, inspect="python inspect_process.py")
    uid, capabilities, no_new_privileges, shm, routes = json.loads(
        read_log(project.get_results()[0]["cpu"]).splitlines()[1]
    )
    assert uid != 0 or os.getuid() != 0  # a rootless engine calls its user 0
    assert (capabilities, no_new_privileges, routes) == (0, 1, [])
    assert shm > 2**29
