import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from envbuilder.errors import ResolutionError
from envbuilder.execution.runtimes.base import Mount
from tests.unit.execution.runtimes.test_launches import create_shell_spec
from tests.unit.execution.runtimes.test_launches import shared as shared


def test_the_network_is_available_only_on_request(runtime_instance):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"echo >/dev/tcp/localhost/{server.getsockname()[1]}"
        assert runtime_instance.run(create_shell_spec(script, network=True)).status == 0
        assert "bash: connect: " in runtime_instance.run(create_shell_spec(script)).output


def test_an_inner_mount_keeps_its_permissions_and_tmp_has_space(runtime_instance, shared):
    (shared / "inner").mkdir()
    (shared / "inner").chmod(0o777)
    mounts = [Mount(shared / "inner", target=Path("/work/inner")), Mount(shared, writable=True, target=Path("/work"))]
    result = runtime_instance.run(
        create_shell_spec("touch /work/a /work/inner/b; head -c 100M /dev/zero >/tmp/big", mounts=mounts)
    )
    assert (result.status, (shared / "a").exists(), (shared / "inner/b").exists()) == (0, True, False)


def test_apt_packages_are_added_once_and_an_unknown_package_is_a_resolution_error(runtime_instance):
    with ThreadPoolExecutor() as pool:
        [system] = set(
            pool.map(lambda apt: runtime_instance.prepare_system(apt=apt), [["hello=2.*"], ["hello=2.*"] * 2])
        )
    assert system.digest != runtime_instance.prepare_system().digest
    assert runtime_instance.run(create_shell_spec("hello", image=system.image)).output.strip() == "Hello, world!"
    assert runtime_instance.run(create_shell_spec("hello")).status == 127
    with pytest.raises(ResolutionError, match=r"Unable to locate package hell\.o"):
        runtime_instance.prepare_system(apt=["hell.o"])
