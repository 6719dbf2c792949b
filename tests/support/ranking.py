"""One table and its expected recommendations, for the ranking in Python and in the page's JavaScript."""

from tests.support.tables import L4, RTX, make_stack

# By architecture: the results as (torch version, workload, GPU outcome or verdict[, device]), then the version that
# is recommended as passed, and the version that is recommended as predicted.
_CASES = {
    # The newest version wins, by version order and not text order.
    "sm_60": ([("2.9.0", "a", "pass"), ("2.10.0", "a", "pass")], "2.10.0", None),
    # More workloads outrank a newer version.
    "sm_61": ([("2.9.0", "a", "pass"), ("2.9.0", "b", "pass"), ("2.10.0", "a", "pass")], "2.9.0", None),
    # A pass outranks a newer prediction.
    "sm_70": ([("2.9.0", "a", "pass"), ("2.10.0", "a", "works")], "2.9.0", None),
    # A prediction is recommended where it covers more workloads.
    "sm_75": ([("2.9.0", "a", "pass"), ("2.10.0", "a", "works"), ("2.10.0", "b", "works")], "2.9.0", "2.10.0"),
    # Fewer predicted workloads outrank a newer version.
    "sm_80": (
        [("2.9.0", "a", "pass"), ("2.9.0", "b", "works"), ("2.10.0", "a", "works"), ("2.10.0", "b", "works")],
        "2.9.0",
        "2.9.0",
    ),
    # A workload on which two GPUs disagree is not acceptable.
    "sm_89": ([("2.9.0", "a", "pass"), ("2.10.0", "a", "pass"), ("2.10.0", "a", "fail", L4)], "2.9.0", None),
    # No other outcome or verdict is acceptable.
    "sm_90": ([("2.9.0", "a", "unproven"), ("2.9.0", "b", "slow-start"), ("2.10.0", "a", "at-risk")], None, None),
}
EXPECTED_RECOMMENDATIONS = {
    arch: {"passed": passed and f"torch-{passed}", "predicted": predicted and f"torch-{predicted}"}
    for arch, (_, passed, predicted) in _CASES.items()
}


def add_ranking_results(builder):
    for arch, (results, *_) in _CASES.items():
        for version, workload, outcome, *devices in results:
            kind = "gpu" if outcome in ("pass", "fail", "unproven") else "verdict"
            device = devices[0] if devices else RTX
            builder.add_result(make_stack(version), workload, arch, device=device, **{kind: outcome})
