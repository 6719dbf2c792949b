import pytest

from tests.unit.matrix.spec.test_spec import CONTRACT


def get_cells(project, *arguments):
    return {(cell["stack"], cell["arch"]) for cell in project.run_json("plan", *arguments)["cells"]}


def test_frameworks_are_crossed_with_cuda_and_stacks_are_not(project):
    project.write_spec(CONTRACT)
    plan = project.run_json("plan")
    names = [f"torch-{version}-cu{cuda}" for version in ("1.9.1", "2.8.0") for cuda in ("10.2", "11.1", "12.8")]
    assert [stack["name"] for stack in plan["stacks"]] == [*names, "legacy"]
    assert len(plan["cells"]) == 7 * 4
    assert [path.name for path in project.directory.iterdir()] == ["matrix.yaml"]


def test_options_select_cells(project):
    project.write_spec(CONTRACT)
    selected = get_cells(project, "--stack", "*-cu11.1", "--arch", "RTX 4090")
    assert selected == {("torch-1.9.1-cu11.1", "sm_89"), ("torch-2.8.0-cu11.1", "sm_89")}


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [
        ("--stack=legcy", "did you mean 'legacy'"),
        ("--arch=V100", "the spec has sm_75"),
        ("--workload=bidaf", "No workload matches"),
        ("--stack=legacy", "exclude rules cover"),
    ],
)
def test_an_empty_selection_is_an_error(project, option, expected_message):
    project.write_spec(CONTRACT, "exclude: [{python: 3.10, stack: legacy, reason: retired}]")
    assert expected_message in project.run_cli("plan", option, status=2).stderr


def test_exclude_accepts_ranges_and_unused_rules_are_reported(project):
    project.write_spec(CONTRACT)
    before = get_cells(project)
    project.write_spec(
        CONTRACT,
        """
        exclude:
          - {packages: "torch<2", cuda: 11, arch: ">=RTX 4060", stack: "torch-*", reason: too old}
          - {packages: "torch>=3", reason: not out yet}
          - {workload: mine, reason: leaves the other workload}
          - {packages: "scipy<1", reason: only a lock can tell}
        expect:
          - {arch: V100, reason: not in the matrix}
        """,
    )
    assert before - get_cells(project) == {("torch-1.9.1-cu11.1", "sm_89"), ("torch-1.9.1-cu11.1", "sm_90")}
    assert project.run_json("plan")["warnings"] == [
        "exclude rule 2 (not out yet) matches nothing.",
        "expect rule 1 (not in the matrix) matches nothing.",
    ]


def test_two_stacks_cannot_share_a_directory(project):
    project.write_spec("frameworks: {torch: [2.8.0]}", "stacks: {Torch-2.8.0: {packages: [six]}}")
    assert "same name" in project.run_cli("plan", status=2).stderr


def test_a_matrix_over_the_cell_limit_is_rejected(project):
    project.write_spec(f"cuda: [11.0, 11.1, 11.2, 11.3]\nframeworks: {{torch: {list(range(5000))}}}")
    assert "the limit is 100,000" in project.run_cli("plan", status=2).stderr


def test_outputs_are_written_next_to_the_spec_file(project):
    project.run_cli("init", "-f", "sub/gpus.yaml")
    assert "add_sessions('gpus.yaml')" in (project.directory / "sub/noxfile.py").read_text()
    assert get_cells(project, "-f", "sub/gpus.yaml")
    assert "envbuilder init" in project.run_cli("plan", status=2).stderr


def test_init_overwrites_nothing(project):
    project.write_file("noxfile.py", "# mine\n")
    assert "add_sessions()" in project.run_cli("init").stdout
    project.write_file("matrix.yaml", "# mine too\n")
    project.run_cli("init", status=2)
    assert [path.read_text() for path in sorted(project.directory.iterdir())] == ["# mine too\n", "# mine\n"]
