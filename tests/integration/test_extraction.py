from tests.support.project import TINY_STACK, read_log


def test_scripts_run_and_a_source_distribution_is_built(project):
    project.write_spec(
        TINY_STACK.replace("six==1.16.0", "tabulate==0.9.0, termcolor==1.1.0"),
        "arch: [H100]\nruntime: host\nworkloads: {both: \"echo a b | tabulate && python -c 'import termcolor'\"}",
    )
    [result] = project.get_results()
    assert (result["cpu"]["status"], "a  b" in read_log(result["cpu"])) == ("pass", True)
    assert project.read_lock("tiny")["wheels"][-1]["file"].endswith(".tar.gz")
