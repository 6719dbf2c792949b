"""A failure on any line fails a command, and bash's ways of handling one still work."""

import os
import subprocess

import pytest

from envbuilder.execution.shell_script import make_strict_command, may_handle_failure

FAILING = [
    "false && true\necho",
    "false && true; echo",
    "true && false\necho",
    "false && true # a\n# b\necho",
    "false &&\n true\necho",
    "false \\\n && true\necho",
    "echo é; false && true; echo",
    "false && true >/dev/null\necho",
    "false <<END && true\nx\nEND\necho",
    "true && false <<END\nx\nEND\necho",
    "true && { false; true; }",
    "for i in 1; do false && true; done; echo",
    "while read x; do false && true; done <<<a\necho",
    "if true; then false && true; else :; fi; echo",
    "case a in a) false && true;; esac; echo",
    "case a in a) false && true\n;; esac; echo",
    "f() { false && true; echo; }; f",
    "(false && true; echo); echo",
    "! true\necho",
    "test a && false && true\necho",
    "[ a ] && false\necho",
    "false | true",
    "false & wait",
    "false & true & wait; echo",
    "(exit 3) & (true) & wait",
    "false & first=$!; true & wait $first $!",
    "false & sleep .2; true & sleep .2; wait",
    "false & sleep 1",
    "false & sleep .2; wait; exit 0",
    "false <<END &\nx\nEND\nwait",
    "for i in 1 0; do (exit $i) & done; wait",
    "false && true &\nwait",
    "(false & wait); echo",
    "no-such-program & wait",
    "set -eu; false & wait",
    "trap 'echo $?' ERR\nfalse\necho",
    "trap - ERR\nfalse\necho",
    "trap '' ERR; false; echo",
    "trap 'exit 0' ERR; false",
    "trap 'exit 0' EXIT; false",
    "trap echo INT ERR EXIT; false; true",
    "f() { trap echo ERR; }; f; false; true",
]
SOUND = [
    "false || true\necho",
    "false && true || true\necho",
    "if false && true; then :; fi",
    "if ! false; then :; elif ! true && true; then :; fi",
    "while false && true; do :; done",
    "! false; echo",
    "false && { echo diverged; exit 1; }; true",
    "[ -e absent ] && false; test -z a && [[ a ]] && false; ((0)) && false; true",
    "command -v no-such-program >/dev/null && false; true",
    "for i in 1 0; do (exit $i) && break; done; false && exit 1; true",
    "f() { false && true; echo; }; if f; then :; fi",
    "(false && true; true) || true",
    "x=$(false) || true",
    "x=$(false && true; echo a); test $x = a",
    "yes | head -1 && true; echo",
    "false & wait || true",
    "false & wait $! || true; wait",
    "(false) & wait $! || status=$?; test $status = 1",
    "sleep 9 & kill $!; wait",
    "sleep 2 &",
    "sleep 1 & wait -n; wait",
    "sleep 1 & wait %1; wait",
    "IFS=:; true & true & wait",
    "set -eu; true & wait; true && true; wait; test $# = 0",
    "for ((i=0;i<2;i++)) do true & done; wait",
    "case a in a) true & ;; esac; wait",
    "case a in a) true && true ;; b) : ;; esac",
    "true && true\n((1))\ntrue && true\n[[ a ]]\n(true && true\n)",
    "trap 'echo done' EXIT; trap false ERR; true",
    """test "$(echo "a && b &" '!' $((1&1)))" = 'a && b & ! 1'; [[ ! a && b || c ]] &>/dev/null""",
    "test \"$(cat <<END\na && b &\nEND\n)\" = 'a && b &'",
]


def run_script(script, directory):
    """Return the recorded status and line, and the output."""
    with (directory / "output").open("w") as output:
        env = os.environ | {"ENVBUILDER_WATCH": str(directory)}
        status = subprocess.run(make_strict_command("w", script), env=env, stdout=output, stderr=output).returncode
    record = directory / "failed-line"
    assert record.exists() or status == 0
    return record.read_text().split() if record.exists() else None, (directory / "output").read_text()


@pytest.mark.parametrize("script", FAILING)
def test_an_unhandled_failure_is_recorded(script, tmp_path):
    failure, output = run_script(script, tmp_path)
    assert failure and "syntax error" not in output


@pytest.mark.parametrize("script", SOUND)
def test_a_handled_failure_is_not_recorded(script, tmp_path):
    assert run_script(script, tmp_path)[0] is None


def test_the_line_is_named_and_the_commands_own_trap_still_runs(tmp_path):
    script = "trap 'echo $? at $LINENO' ERR\ntrue\n(exit 4)\necho unreachable"
    assert run_script(script, tmp_path) == (["4", "3"], "4 at 3\n")
    assert run_script("true\nfalse && true\n\n\necho", tmp_path)[0] == ["1", "2"]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("python a.py\necho", False),
        ("python a.py | tee log && echo; python b.py || true", False),
        ("for f in *.py; do python $f; done", False),
        ("f() { python a.py; }; f", False),
        ("if true; then python a.py; fi", False),
        ('python a.py\necho "status $?"', False),
        ("python a.py && python b.py; echo", False),
        ("python a.py 2>/dev/null; echo", False),
        ("python a.py 2>/dev/null && echo yes", True),
        ("x=$(python a.py 2>/dev/null)", True),
        ("for i in 1 2; do python a.py && break; done", True),
        ("python a.py >log || true", True),
        ("{\npython a.py\n} || true", True),
        ("f() { python a.py; }; f || true", True),
        ("if python a.py; then :; fi", True),
        ("until python a.py; do :; done", True),
        ("! python a.py", True),
        ("python a.py; test $? = 1", True),
        ("python a.py <<END || true\nEND", True),
    ],
)
def test_whether_a_script_handles_a_programs_status(script, expected):
    assert may_handle_failure(script, "a.py") is expected
