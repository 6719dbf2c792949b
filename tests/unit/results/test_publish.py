import csv
import json
import os
from xml.etree import ElementTree

import jsonschema
import pytest

from envbuilder.errors import InputError
from envbuilder.results.redaction import ReportRedactor
from tests.support.project import REPOSITORY
from tests.support.tables import L4, TableBuilder, make_change, make_stack

SCHEMA = json.loads((REPOSITORY / "docs/results.schema.json").read_text())
TOKEN_BODY = "a1B2" * 9


@pytest.fixture
def builder(tmp_path):
    return TableBuilder(tmp_path)


@pytest.fixture
def report(builder):
    stack = make_stack("2.8.0", oldest_driver="525.60.13")
    builder.add_result(stack, "passes", gpu="pass", cpu="pass", verdict="works")
    builder.add_result(stack, "breaks", gpu="fail", cpu="pass")
    builder.add_result(stack, "known", gpu="fail", expected="too old")
    builder.add_result(stack, "unproven", gpu="unproven")
    builder.add_result(stack, "cpu-only", cpu="pass")
    builder.add_result(stack, "cpu-fails", cpu="fail", verdict="works")
    builder.add_result(stack, "predicted", cpu="pass", verdict="works")
    builder.add_result(stack, "doomed", verdict="fails")
    builder.add_result(stack, "excluded", skipped="Excluded")
    builder.add_result(stack, "lost", error="The disk is full.")
    builder.add_result(stack, "disputed", gpu="pass")
    builder.add_result(stack, "disputed", gpu="fail", device=L4)
    return builder.write_report(changes=[make_change(stack, "breaks", None)])


def read_csv_rows(report):
    with (report / "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_only_a_pass_on_the_gpu_is_a_passed_test_case(report):
    root = ElementTree.parse(report / "junit.xml").getroot()
    outcomes = {
        case.get("name").replace(" on sm_89", ""): [child.tag for child in case if child.tag != "system-out"]
        for case in root.iter("testcase")
    }
    assert outcomes == {
        "passes": [],
        "disputed [NVIDIA GeForce RTX 4060, driver 570.86.10]": [],
        "disputed [NVIDIA L4, driver 535.104.05]": ["failure"],
        "breaks": ["failure"],
        "cpu-fails": ["failure"],
        "lost": ["error"],
    } | {name: ["skipped"] for name in ("known", "unproven", "cpu-only", "predicted", "doomed", "excluded")}
    assert [root.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["12", "3", "1", "6"]


def test_the_json_follows_its_schema_which_rejects_a_pass_without_a_gpu(report):
    # To update the copy in docs/, replace it with the results.schema.json of any report.
    assert json.loads((report / "results.schema.json").read_text()) == SCHEMA
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    document = json.loads((report / "results.json").read_text())
    jsonschema.validate(document, SCHEMA)
    first = document["results"][0]
    assert set(first) == set(SCHEMA["$defs"]["result"]["properties"])
    assert set(first["gpu"]) == set(SCHEMA["$defs"]["run"]["properties"])
    first["gpu"] = None
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, SCHEMA)


def test_the_csv_keeps_runs_and_predictions_in_separate_columns(report):
    rows = [[row[name] for name in ("workload", "state", "gpu_run", "cpu_run")] for row in read_csv_rows(report)]
    assert ["predicted", "~works", "", "pass"] in rows
    assert ["unproven", "unknown", "unproven", ""] in rows
    assert [row[0] for row in rows if row[1] == "pass"] == ["passes", "disputed"]
    assert ["disputed", "fail", "fail", ""] in rows


def test_markdown_starts_with_the_recommendations_and_their_shortfalls(builder):
    old, new = make_stack("2.1.0", oldest_driver="525.60.13"), make_stack("2.8.0")
    builder.add_result(old, gpu="pass")
    builder.add_result(old, "graphs", gpu="fail")
    builder.add_result(new, gpu="pass")
    builder.add_result(new, gpu="fail", device=L4)
    builder.add_result(new, arch="sm_90", cpu="pass", verdict="works")
    builder.add_result(new, arch="sm_75", cpu="pass")
    assert (builder.write_report() / "table.md").read_text().splitlines()[4:7] == [
        "| sm_75 Turing | - | - |",
        "| sm_89 Ada | **torch-2.1.0** for train; not graphs (fail); driver 525.60.13 or newer | - |",
        r"| sm_90 Hopper | - | *\~torch-2.8.0* for train |",
    ]


def test_markdown_fits_a_job_summary(builder):
    for number in range(300):
        builder.add_result(make_stack(f"2.{number}"), error=f"{number} " + "long " * 1000)
    markdown = (builder.write_report() / "table.md").read_bytes()
    assert len(markdown) < 2**20
    assert b"more lines are omitted" in markdown


@pytest.mark.parametrize("start", ["=", "+", "-", "@", " \t=", "\x00=", "\uff1d"])
def test_no_field_is_a_formula(builder, start):
    builder.add_result(make_stack("2.8.0", name=f"{start}1+1"), gpu="fail", output=f'{start}SUM(1)",\n=2')
    [row] = read_csv_rows(builder.write_report())
    assert row["stack"] == f"'{start[-1]}1+1"
    assert row["reason"] == f"'{start[-1]}SUM(1)\", =2"


def test_logs_and_names_are_escaped(builder):
    text = '<img src=x> ]]> &amp; "a" | ![b](https://example.org) `c`'
    builder.add_result(make_stack("2.8.0", name=text), gpu="fail", output=f"\x1b[31m\x00\ufffe{text}")
    report = builder.write_report()
    [case] = ElementTree.parse(report / "junit.xml").iter("testcase")
    assert case.get("classname") == case.find("failure").get("message") == text
    markdown = (report / "table.md").read_text()
    assert r'| &lt;img src=x> \]\]> &amp;amp; "a" \| !\[b\](https\://example.org) \`c\` |' in markdown
    assert "<" not in markdown


def test_no_file_contains_the_private_text_of_any_host(builder):
    secret = f"quasar7 /srv/people/ada/x https://ada:hunter2@example.org ghp_{TOKEN_BODY}"
    remote_stack = make_stack("2.8.0", private=("/srv/people/ada", "quasar7"))
    builder.add_result(remote_stack, gpu="fail", cpu="fail", output=secret, expected=secret)
    builder.add_result(remote_stack, "lost", error=secret)
    builder.add_result(make_stack("2.9.0", unresolvable=secret))
    report = builder.write_report(warnings=[secret])
    published = "".join(file.read_text() for file in report.rglob("*") if file.is_file())
    assert [
        word for word in ("quasar7", "people", "hunter2", TOKEN_BODY, str(builder.log_directory)) if word in published
    ] == []
    assert "[host] ~/x https://example.org [secret]" in (report / read_csv_rows(report)[0]["log"]).read_text()


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ('File "/home/bob/a.py" -I/nfs/home/eve/inc file:///root/x', 'File "~/a.py" -I~/inc file://~/x'),
        (r"/mnt/c/Users/bob/x C:\Users\bob\x PATH=/bin:/root/bin", r"~/x ~\x PATH=/bin:~/bin"),
        ("ada@quasar7.lab.example.edu: tfevents.1.QUASAR7.2", "[host]: tfevents.1.[host].2"),
        ("hostname: gpu, on this host (vm), ada@gpu:~", "hostname: [host], on this host ([host]), [host]:~"),
        ("gpu:4711:4711 [0] NCCL tcp://h100:29500", "[host]:4711:4711 [0] NCCL tcp://[host]:29500"),
        ("https://mirror.corp/simple http://10.1.2.3/x", "https://[host]/simple http://[host]/x"),
        ("HF_TOKEN=abc 'password': 'a b' --token abc", "HF_TOKEN=[secret] 'password': [secret] --token [secret]"),
        ("AWS_SECRET_ACCESS_KEY=abc api-key: abc", "AWS_SECRET_ACCESS_KEY=[secret] api-key: [secret]"),
        ("Authorization: Basic YWRh\nnext", "Authorization: [secret]\nnext"),
        ("https://example.org/a?X-Amz-Signature=abc&b=1", "https://example.org/a?X-Amz-Signature=[secret]&b=1"),
        (f"hf_{TOKEN_BODY} glpat-\x1b[1m{TOKEN_BODY} AKIA{'A' * 16}", "[secret] [secret] [secret]"),
        ("a\n-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----\nb", "a\n[secret]\nb"),
        ("no gpu found; gpu:0 /device:GPU:0 tensorflow-gpu nvvm vm size; NVIDIA H100", None),
        ("/rootfs /opt/root/lib https://example.org/home/page libcurand.so.10.2.2.105 threading.local", None),
        ("pad_token=0 tokens: 512 Unexpected token: x task-specific-fine-tuning-of-models quasar77", None),
    ],
)
def test_redaction_keeps_ordinary_words(text, redacted):
    assert ReportRedactor(["/root", "/", "gpu", "vm", "h100", "quasar7"])(text) == (redacted or text)


def test_a_stack_that_shares_a_hosts_name_keeps_its_name_and_command(builder):
    builder.add_result(make_stack("2.8.0", name="quasar7", private=("quasar7",)), gpu="pass")
    [row] = read_csv_rows(builder.write_report())
    assert (row["stack"], row["reproduce"]) == ("quasar7", "envbuilder run --stack quasar7 --workload train")


def test_logs_are_copied_once_and_outdated_ones_removed(builder):
    for workload in ("kept", "edited", "dropped"):
        builder.add_result(make_stack("2.8.0"), workload, gpu="pass", output="first")
    kept, edited, dropped = (builder.report_directory / row["log"] for row in read_csv_rows(builder.write_report()))
    inode = kept.stat().st_ino
    user_files = [kept.with_name("notes.txt"), kept.with_name("0" * 20 + ".txt")]
    for file in user_files:
        file.write_text("mine")
    os.utime(edited, (0, 0))
    builder.results[1].gpu.log.write_text("again\n")
    builder.results.pop()
    builder.write_report()
    assert kept.stat().st_ino == inode
    assert "again" in edited.read_text()
    assert not dropped.exists()
    assert [file.read_text() for file in user_files] == ["mine", "mine"]


def test_a_log_is_redacted_again_when_another_host_joins(builder):
    builder.add_result(make_stack("2.8.0"), gpu="pass", output="peer quasar7")
    builder.write_report()
    builder.add_result(make_stack("2.9.0", private=("quasar7",)))
    assert [log.read_text("utf-8-sig") for log in builder.write_report().glob("logs/*")] == ["peer [host]\n"]


def test_a_log_that_is_missing_or_a_link_is_not_published(builder, tmp_path):
    builder.add_result(make_stack("2.8.0"), gpu="pass", cpu="pass")
    [result] = builder.results
    result.cpu.log.unlink()
    result.gpu.log.symlink_to(result.gpu.log.rename(tmp_path / "elsewhere"))
    assert [log.read_text("utf-8-sig") for log in builder.write_report().glob("logs/*")] == [
        "The log was not kept.\n"
    ] * 2


def test_a_marker_covers_only_the_files_that_it_names(builder):
    builder.report_directory.mkdir()
    (builder.report_directory / ".envbuilder").write_text(
        "envbuilder writes results.json, table.md and index.html here.\n"
    )
    (builder.report_directory / "junit.xml").write_text("mine")
    with pytest.raises(InputError, match=r"junit\.xml is not envbuilder's"):
        builder.write_report()
    assert (builder.report_directory / "junit.xml").read_text() == "mine"
