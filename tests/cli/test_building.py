from tests.support.git import commit_files
from tests.support.project import read_log


def test_a_repository_is_built_at_its_locked_commit(project, tmp_path):
    repository = tmp_path / "library"

    def read_value():
        return read_log(project.get_results()[0]["cpu"]).splitlines()[1]

    metadata = '[project]\nname = "library"\nversion = "1"\ndependencies = ["six"]\n'
    commit_files(repository, {"python/pyproject.toml": metadata, "python/library.py": "import six\nvalue = 'first'"})
    settings = "runtime: host\nworkloads: {w: python -c 'import library; print(library.value)'}"
    project.write_spec(f"stacks: {{s: {{build: {{git: 'file://{repository}', ref: main, path: python}}}}}}", settings)
    assert read_value() == "first"
    assert project.read_lock("s")["toolchain"] == []
    commit_files(repository, {"python/library.py": "value = 'second'"})
    assert read_value() == "first"
    project.run_cli("lock", "--upgrade")
    assert read_value() == "second"
    project.write_spec(f"stacks: {{s: {{build: {{git: 'file://{repository}', ref: v9}}}}}}", settings)
    assert "no branch, tag or commit v9" in project.run_cli("lock", status=1).stderr


def test_a_module_that_the_build_omits_is_blamed_on_the_code(project):
    project.write_file(
        "setup.py", "from setuptools import setup\nsetup(name='my-lib', version='1', packages=['my_lib'])"
    )
    project.write_file("my_lib/__init__.py", "")
    project.write_file("my_lib/ops/__init__.py", "")
    commands = {"own": "python -c 'import my_lib.ops'", "other": "python -c 'import absent'"}
    commands["name"] = "python -c 'from my_lib import ops'"
    project.write_workloads("build: .\nruntime: host", **commands)
    causes = {name: result["causes"][0] for name, result in project.get_results_by_workload(status=1).items()}
    assert {(causes[name]["cause"], causes[name]["blame"]) for name in ("own", "name")} == {
        ("module-not-packaged", "code")
    }
    assert causes["other"]["cause"] == "dependency-missing"
