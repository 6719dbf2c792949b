"""Axes, tags, origins and resolution options."""

import base64
import json
import shutil

import pytest

from tests.support.project import REPOSITORY, TINY_STACK, read_log


def get_stacks(project, *arguments):
    return {stack["name"]: stack for stack in project.run_json("plan", *arguments)["stacks"]}


def get_versions(project, stack):
    return {wheel["name"]: wheel["version"] for wheel in project.read_lock(stack)["wheels"]}


@pytest.fixture
def pypi(project, index):
    project.env["UV_DEFAULT_INDEX"] = f"{index.url}/simple"
    return index


def test_every_list_is_an_axis_and_names_include_only_multi_valued_axes(project):
    project.write_spec("""
        python: [3.11, 3.12]
        env: {MODE: [fast, null], FIXED: x}
        frameworks:
          torch: {versions: 2.8.0, vary: {numpy: [1.26.*, null]}, python: 3.10, env: {MODE: a b}}
        stacks:
          own: {packages: six, driver: [535, 580], resolution: lowest}
    """)
    stacks = get_stacks(project)
    assert list(stacks)[:3] == ["torch-2.8.0-numpy1.26.x", "torch-2.8.0-no-numpy", "own-py3.11-MODE.fast-driver535"]
    assert len(stacks) == 10
    first, last = stacks["torch-2.8.0-numpy1.26.x"], stacks["own-py3.12-no-MODE-driver580"]
    assert (first["packages"], first["env"]) == (["numpy==1.26.*"], {"MODE": "a b", "FIXED": "x"})
    assert (last["python"], last["env"], last["driver"], last["lowest"]) == ("3.12", {"FIXED": "x"}, "580", True)


def test_tags_rules_and_row_archs_select_cells(project):
    project.write_spec("""
        env: {ABI: [0, 1]}
        stacks:
          a: {packages: six, tags: [mini, full], arch: V100}
          b: {packages: six, tags: full, arch: [H100, L4], driver: [535, 580]}
        exclude: [{env: {ABI: 0}, driver: ">=550", reason: old ABI}]
    """)

    def get_cells(*arguments):
        return {(cell["stack"], cell["arch"]) for cell in project.run_json("plan", *arguments)["cells"]}

    assert get_cells("--tag", "mini") == {("a-ABI.0", "sm_70"), ("a-ABI.1", "sm_70")}
    assert len(get_cells("--tag", "full")) == 2 + 3 * 2
    assert "did you mean 'mini'" in project.run_cli("plan", "--tag", "mimi", status=2).stderr


@pytest.mark.parametrize(
    ("lines", "expected_message"),
    [
        ("env: {'A B': 1}", "not the name of an environment variable"),
        ('env: {A: "x\\nRUN evil"}', "one line of text"),
        ("env: {PATH: /bin}", "set by envbuilder"),
        ("apt: ['git; rm -rf /']", "not an apt package"),
        ("build: ../elsewhere", "not a directory inside"),
        ("build: .", "no pyproject.toml or setup.py"),
        ("build: [{git: '--upload-pack=x'}]", "not a URL"),
        ("build: [{git: 'https://example.org/x', reff: v1}]", "did you mean 'ref'"),
        ("indexes: {corp: 'https://me:hunter2@example.org'}", "cannot contain credentials"),
        ("from: {six: crop}\nindexes: {corp: 'https://example.org'}", "did you mean 'corp'"),
        ("workloads: {w: {run: x, shm: lots}}", "not a size"),
        ("env: {" + ", ".join(f"V{n}: [0, 1]" for n in range(300)) + "}", "the limit is 100,000"),
    ],
)
def test_invalid_values_are_rejected(project, lines, expected_message):
    project.write_spec(TINY_STACK, lines)
    stderr = project.run_cli("plan", status=2).stderr
    assert expected_message in stderr
    assert "hunter2" not in stderr


def test_lowest_overrides_and_prereleases(project, pypi):
    for version in ("1.0", "2.0", "3.0", "4.0rc1"):
        pypi.publish("lib", version)
        pypi.publish("tool", version)
    pypi.publish("app", "1.0", requires=["lib<2"])
    project.write_spec("""
        stacks:
          range: {packages: ["lib>=2", tool], resolution: [lowest, highest]}
          pre: {packages: lib, pre: true}
          forced: {packages: app, overrides: lib==3.0}
          absent: {packages: lib==2.5}
    """)
    assert "The nearest releases are 1.0, 2.0, 3.0." in project.run_cli("lock", status=1).stderr
    assert get_versions(project, "range-lowest") == {"lib": "2.0", "tool": "3.0"}
    assert get_versions(project, "range-highest") == {"lib": "3.0", "tool": "3.0"}
    assert get_versions(project, "pre") == {"lib": "4.0rc1"}
    assert get_versions(project, "forced") == {"app": "1.0", "lib": "3.0"}


def test_a_variable_reaches_the_job_as_text_and_its_change_keeps_the_lock(project, pypi):
    pypi.publish("lib", "1.0")
    value = 'a "$(touch pwned)" \\ `x` ${HOME}'

    def run_with_value(value):
        env = f"env: {{V: {json.dumps(value)}}}"
        project.write_spec("stacks: {s: {packages: lib}}\nworkloads: {w: printenv V}\nruntime: host", env)
        return read_log(project.get_results()[0]["cpu"]).splitlines()[1]

    assert run_with_value("first") == "first"
    pypi.publish("lib", "2.0")
    assert run_with_value(value) == value
    assert get_versions(project, "s") == {"lib": "1.0"}
    assert r'V="a \"\$(touch pwned)\" \\ `x` \${HOME}"' in (project.directory / "stacks/s/Dockerfile").read_text()


def test_a_private_index_takes_precedence_and_its_credentials_are_not_stored(project, pypi, private_store):
    pypi.publish("inhouse", "99.0")
    pypi.publish("app", "1.0", requires=["inhouse"])
    pypi.add_wheel("/corp/inhouse/", "inhouse", "1.0", with_hash=False)
    pypi.add_wheel("/links.html", "torch", "2.99.0.dev1+cu128", tag="py3-none-linux_x86_64")
    pypi.publish("numpy", "2.0")
    handler, token = pypi.server.RequestHandlerClass, "t0ken/" + "s3cret"
    serve = handler.do_GET

    def serve_with_authentication(self):
        allowed = self.headers["Authorization"] == "Basic " + base64.b64encode(f"me:{token}".encode()).decode()
        if "inhouse-1.0" in self.path or self.path.startswith("/corp"):
            return serve(self) if allowed else self.send_error(401)
        return serve(self)

    handler.do_GET = handler.do_HEAD = serve_with_authentication
    project.write_spec(f"""
        stacks:
          s: {{packages: [app, torch], pre: true, from: {{inhouse: corp, torch: nightly}}}}
        indexes:
          corp: {{url: "{pypi.url}/corp", username_env: CORP_USER, password_env: CORP_TOKEN}}
          nightly: {{url: "{pypi.url}/links.html", flat: true}}
        workloads: {{rscnn: {{cpu: false}}}}
        runtime: host
    """)
    assert "CORP_USER, which is not set" in project.run_cli("lock", status=3).stderr
    project.env |= {"CORP_USER": "me", "CORP_TOKEN": "wrong"}
    assert "answered 401" in project.run_cli("lock", status=3).stderr
    project.env["CORP_TOKEN"] = token
    result = project.run_cli("shell", "s", "--", "python", "-c", "import inhouse; print(inhouse.__version__)")
    assert result.stdout == "1.0\n"
    assert project.read_lock("s")["cuda_built"] == "12.8"
    assert pypi.url not in (project.directory / "stacks/s/lock.json").read_text()
    assert ("GET", "/simple/inhouse/") not in pypi.requests
    written_paths = [
        *project.directory.rglob("*"),
        *(path for path in private_store.rglob("*") if "conda" not in path.parts),
    ]
    assert not [path for path in written_paths if path.is_file() and b"s3cret" in path.read_bytes()]
    assert "s3cret" not in result.stderr


@pytest.mark.parametrize(("name", "cell_count"), [("bitsandbytes", 15), ("flash-attention", 32 * 4)])
def test_the_example_matrices(project, name, cell_count):
    shutil.copy(REPOSITORY / f"examples/matrices/{name}.yaml", project.directory / "matrix.yaml")
    project.write_file("setup.py", "")
    plan = project.run_json("plan")
    assert (len(plan["cells"]), plan["warnings"]) == (cell_count, [])
