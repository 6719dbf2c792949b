import subprocess
import sys

from envbuilder.execution.runtimes.owner import get_owner_label, is_orphaned


def capture_output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def get_exited_owner_label():
    return capture_output(
        sys.executable, "-c", "from envbuilder.execution.runtimes.owner import get_owner_label as get; print(get())"
    )


def test_a_container_is_orphaned_only_if_its_owners_processes_are_visible():
    def replace_field(label, index):
        return " ".join("1" if position == index else field for position, field in enumerate(label.split(" ")))

    user, boot, namespace, start = 1, 2, 3, 5
    exited_label = get_exited_owner_label()
    assert not any(is_orphaned(replace_field(exited_label, index), running=True) for index in (user, boot, namespace))
    assert is_orphaned(replace_field(get_owner_label(), boot), running=False)
    assert is_orphaned(replace_field(get_owner_label(), start), running=True)
