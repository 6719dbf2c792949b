"""junit.xml, with a suite for each stack and a case for each result. Only a pass on a GPU is a passed case."""

from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from envbuilder.results.table import Result, Table, group_results
from envbuilder.util.redaction import strip_control_characters

# The tag that each attribute of a suite counts.
_COUNTED_TAGS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def format_junit(table: Table) -> str:
    root = Element("testsuites", name="envbuilder")
    for stack, results in group_results(table.results, lambda result: result.stack.name).items():
        suite = SubElement(root, "testsuite", name=stack)
        key_counts = Counter(result.key for result in results)
        suite.extend([_make_result_case(result, is_ambiguous=key_counts[result.key] > 1) for result in results])
        suite.extend([*_make_test_cases(result) for result in results])
        _set_counts(suite)
    _set_counts(root)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{strip_control_characters(tostring(root, "unicode"))}\n'


def _set_counts(parent: Element) -> None:
    tag_counts = Counter(element.tag for element in parent.iter())
    parent.attrib |= {attribute: str(tag_counts[tag]) for attribute, tag in _COUNTED_TAGS.items()}


def _make_result_case(result: Result, *, is_ambiguous: bool) -> Element:
    name = f"{result.planned.workload} on {result.planned.arch}"
    # CI services track a case by its name, so the GPUs are added only where two cases would share one.
    if is_ambiguous:
        name += f" [{result.device_names}]"
    run = result.deciding_run
    case = Element("testcase", classname=result.stack.name, name=name, time=f"{run.record.seconds if run else 0:.2f}")
    if result.state == "error":
        SubElement(case, "error", message=result.reason or "")
    elif result.state == "fail" and not result.planned.expected:
        failure_type = result.causes[0].cause if result.causes else "fail"
        SubElement(case, "failure", message=result.reason or "", type=failure_type).text = "\n".join(
            f"{cause.cause} (blame: {cause.blame})\nevidence: {cause.evidence}\nfix: {cause.fix}"
            for cause in result.causes
        )
    elif result.state != "pass":
        SubElement(case, "skipped", message=" ".join(_describe_skip(result)))
    if run:
        SubElement(
            case, "system-out"
        ).text = f"ran on: {result.device_names or 'CPU'}\nlog: {run.log.as_posix()}\nreproduce: {run.record.reproduce}"
    return case


def _make_test_cases(result: Result) -> Iterator[Element]:
    """Yield a case for each of the workload's own tests, from the run that determined the state."""
    run = result.deciding_run
    for test in run.record.tests if run else ():
        class_name = f"{result.stack.name}.{result.planned.workload} on {result.planned.arch}"
        case = Element("testcase", classname=class_name, name=test.name, time=f"{test.seconds:.2f}")
        if test.outcome == "failed" and not result.planned.expected:
            SubElement(case, "failure", message=test.message or "")
        elif test.outcome != "passed":
            SubElement(case, "skipped", message=f"{test.outcome}: {test.message}")
        elif not (result.gpu and result.gpu.record.gpu_evidence):
            SubElement(case, "skipped", message="Passed, in a run that was not seen to use a GPU.")
        yield case


def _describe_skip(result: Result) -> Iterator[str]:
    if result.state == "fail":
        yield f"Failed, as expected ({result.planned.expected})."
    elif result.is_predicted and result.planned.prediction:
        yield f"Not run on this GPU; predicted: {result.state}. {result.planned.prediction.reasons[0].detail}"
    else:
        yield f"{result.state}."
    if result.reason:
        yield result.reason
    if not result.gpu and result.cpu and result.cpu.record.status == "pass":
        yield "Passed on the CPU only."
