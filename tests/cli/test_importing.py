from envbuilder.matrix.spec.loader import load_spec


def test_credentials_become_variables(project, index):
    index.publish("ops", "1.0")
    project.env["UV_DEFAULT_INDEX"] = f"{index.url}/simple"
    project.write_file(
        "requirements.txt",
        """
        --extra-index-url https://me:s3/cr@t@wheels.own.test/simple
        -f https://${WHO}:${TOKEN}@links.example.org/ops/?key=s3cret
        only-ours==1.0
        ops
        lib @ git+https://s3cret@example.org/lib.git@v1#subdirectory=py
        https://s3cret@example.org/data.zip
        """,
    )
    result = project.run_cli("init", "--from", "requirements.txt", "--json")
    assert "s3" not in result.stdout + result.stderr + (project.directory / "matrix.yaml").read_text()
    spec = load_spec(project.directory / "matrix.yaml")
    row = spec.stacks["requirements"]
    assert row.origins == {"only-ours": "own_index", "ops": "example_index"}
    assert [index_spec.password_env for index_spec in spec.indexes.values()] == ["OWN_INDEX_PASSWORD", "TOKEN"]
    assert (row.build[0].git, row.build[0].ref, row.build[0].path) == ("https://example.org/lib.git", "v1", "py")


def test_nothing_is_overwritten_and_no_network_is_needed(project, index):
    index.fixed_response = (500, b"")
    project.env["UV_DEFAULT_INDEX"] = index.url
    project.write_file("environment.yml", "dependencies: [pytorch=1.9.1, scipy]")
    document = project.run_json("init", "--from", ".", "--source", "pypi")
    assert (document["spec"]["packages"], document["spec"]["sources"]) == (["scipy"], ["pypi"])
    assert "PyPI cannot be reached" in [note["why"] for note in document["notes"]]
    assert "exists already" in project.run_cli("init", "--from", ".", status=2).stderr
