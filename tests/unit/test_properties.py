"""Properties of any matrix, any binaries and any set of results. Each case is generated from a seed."""

import itertools
import json
import random

from pydantic import TypeAdapter

from envbuilder.analysis.binaries.model import FatBinaryGroup, PackageFacts, SharedLibrary
from envbuilder.analysis.prediction.model import VERDICTS_WORST_FIRST
from envbuilder.analysis.prediction.predictor import predict_workload
from envbuilder.analysis.prediction.stack_binaries import StackBinaries
from envbuilder.commands.report import merge_result_directories
from envbuilder.errors import InputError
from envbuilder.facts.gpus import get_compute_capability
from envbuilder.matrix.plan.expand import count_stacks
from envbuilder.matrix.plan.planner import create_plan
from envbuilder.matrix.plan.shards import Shard, list_shard_stacks
from envbuilder.matrix.spec.fields import Name
from envbuilder.matrix.spec.loader import load_spec
from envbuilder.results.records import CPU, STACK_FILE, Device, PlannedResult, RunRecord, StackRecord, get_run_path

ARCHS = ["sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"]
SEEDS = range(150)


def sample_values(generator, values, minimum=1):
    return generator.sample(values, generator.randint(minimum, min(3, len(values))))


def test_a_matrix_has_each_combination_once_and_its_shards_divide_it(tmp_path):
    for generator in map(random.Random, SEEDS):
        versions, cudas = (
            sample_values(generator, ["2.1.0", "2.8.*", "latest"]),
            sample_values(generator, ["11.8", "12", "12.8"], 0),
        )
        pythons, numpys = (
            sample_values(generator, ["3.9", "3.10", "3.12"], 0),
            sample_values(generator, ["1.26.4", "2.*", None]),
        )
        modes, archs = sample_values(generator, ["a", "../b c", "", "x" * 99, None]), sample_values(generator, ARCHS)
        newest = generator.choice(ARCHS)
        content = {
            "cuda": cudas * 2,
            "arch": archs,
            "python": pythons,
            "frameworks": {"torch": {"versions": versions, "vary": {"numpy": numpys}, "env": {"MODE": modes}}},
            "exclude": [{"arch": f">{newest}", "python": "<3.10", "reason": "old"}],
        }
        (tmp_path / "matrix.yaml").write_text(json.dumps(content))
        plan = create_plan(spec := load_spec(tmp_path / "matrix.yaml"))

        combinations = [
            (request.framework, request.cuda, request.python, request.packages, request.env.get("MODE"))
            for request in plan.stacks.values()
        ]
        pins = ["torch" if version == "latest" else f"torch=={version}" for version in versions]
        packages = [(f"numpy=={version}",) if version else () for version in numpys]
        assert combinations == list(itertools.product(pins, cudas or [None], pythons or [None], packages, modes))
        assert count_stacks(spec) == len(combinations)
        TypeAdapter(list[Name]).validate_python(list(plan.stacks))
        for name, arch, excluded in plan.iterate_cells():
            assert bool(excluded) == (
                plan.stacks[name].python == "3.9" and get_compute_capability(arch) > get_compute_capability(newest)
            )
        count = generator.randint(1, 7)
        shards = [list_shard_stacks(plan, Shard(number, count)) for number in range(1, count + 1)]
        assert sorted(itertools.chain(*shards)) == sorted(plan.stacks)


def test_a_mutated_spec_is_read_or_rejected_with_its_location(tmp_path):
    valid_spec = (
        "cuda: [12.8]\nindexes: {a: {url: 'https://example.org'}}\n"
        "frameworks:\n  torch: {versions: [2.8.0], from: {x: a}}\n"
        "stacks:\n  s: &s {packages: six, env: {A: [1, null]}, build: [{git: 'https://example.org/r', archs: 9.0a}]}\n"
        "  t: {<<: *s, vary: {numpy: [2.*]}, driver: 535}\nworkloads: {w: {run: x, shm: 1g, gpus: 2}}\n"
        "ci: {runners: {T4: a}}\nexclude:\n  - {cuda: '<12', driver: 535, reason: r}\n"
    )
    replacements = [
        "",
        "null",
        "[]",
        "{}",
        "[[x]]",
        "{a: b}",
        "*s",
        "-1",
        "1e999",
        "\u00b2",
        "'\\n'",
        ":",
        "a" * 300,
        "1.*.*",
    ]
    words, rejected_count = valid_spec.replace("\n", " \n").split(" "), 0
    for generator in map(random.Random, range(600)):
        mutated = list(words)
        index = generator.randrange(len(words))
        mutated[index] = generator.choice(replacements) + words[index][len(words[index].rstrip(",}]:")) :]
        (tmp_path / "matrix.yaml").write_text(" ".join(mutated))
        try:
            assert list(create_plan(load_spec(tmp_path / "matrix.yaml")).iterate_cells())
        except InputError as error:
            rejected_count += "matrix.yaml:" in str(error)
    assert 300 < rejected_count < 600


def predict_verdict(files, arch, driver=None):
    code = tuple(FatBinaryGroup(targets=tuple(targets), count=count, size=count * 1000) for targets, count in files)
    package = PackageFacts(name="kernels", version="1", cuda="12.8", libraries=(SharedLibrary(path="k.so", code=code),))
    return predict_workload(StackBinaries([package], {"kernels": "1"}, complete=True), arch, driver).verdict


def test_verdicts_follow_from_what_can_load():
    observed = set()
    for generator in map(random.Random, SEEDS):
        sass_archs, ptx, arch = (
            sample_values(generator, ARCHS),
            sample_values(generator, ARCHS, 0)[:1],
            generator.choice(ARCHS),
        )
        targets = [*sass_archs, *(f"compute_{target[3:]}@8.7" for target in ptx)]
        files = [(targets, generator.randint(1, 80))]
        gpu = get_compute_capability(arch)
        native = any(
            get_compute_capability(target).major == gpu.major and get_compute_capability(target) <= gpu
            for target in sass_archs
        )
        compiled = any(get_compute_capability(target) <= gpu for target in ptx)
        verdict = predict_verdict(files, arch)
        assert verdict == ("works" if native else "slow-start" if compiled else "fails")
        observed.add(verdict)

        files += [(sample_values(generator, ARCHS), generator.randint(1, 80)) for _ in range(generator.randint(0, 3))]
        assert predict_verdict(files, arch) == predict_verdict(generator.sample(files, len(files)), arch)
        assert predict_verdict([([*targets, arch], count) for targets, count in files], arch) == "works"
        by_driver = [
            VERDICTS_WORST_FIRST.index(predict_verdict(files, arch, driver)) for driver in ("470", "535", "570", "580")
        ]
        assert by_driver == sorted(by_driver)
        assert by_driver[0] == VERDICTS_WORST_FIRST.index("fails")
    assert observed == {"works", "slow-start", "fails"}


def write_host_results(generator, directory):
    """Write one host's results to `directory`, and return its runs."""
    lock, day = generator.choice(["old", "new", "new"]), generator.randint(1, 3)
    date = f"2026-0{1 + (lock == 'new')}-0{day}"
    planned_results = [
        PlannedResult(arch=arch, workload="w", error=generator.choice([None, None, None, "lost"])) for arch in ARCHS[:2]
    ]
    record = StackRecord(
        name="s",
        request_digest="r",
        lock_digest=lock,
        workload_digests={"w": "d"},
        planned_results=planned_results,
        written=date,
    )
    record.save(directory / "s" / STACK_FILE)
    runs = []
    for target in sample_values(generator, [*ARCHS[:2], CPU], 0):
        device = None if target == CPU else Device(name="GPU", driver=generator.choice(["535", "580"]))
        run = RunRecord(
            stack="s",
            workload="w",
            target=target,
            status=generator.choice(["pass", "pass", "fail"]),
            runtime="host",
            device=device,
            gpu_evidence=generator.choice(["used", "used", None]) if device else None,
            lock_digest=lock,
            workload_digest=generator.choice(["d", "d", "d", "other"]),
            reuse_key="",
            finished=f"{date}T{directory.name}",
            reproduce="",
        )
        run.save(get_run_path(directory, "s", "w", target, device))
        runs.append(run)
    return runs


def test_merging_is_order_independent_and_never_invents_a_pass_or_hides_a_failure(tmp_path):
    observed = set()
    for seed in SEEDS:
        generator = random.Random(seed)
        directories = [tmp_path / str(seed) / str(host) for host in range(generator.randint(1, 4))]
        runs = [run for directory in directories for run in write_host_results(generator, directory)]
        merged = merge_result_directories(directories)
        assert merged == merge_result_directories(generator.sample(directories * 2, 2 * len(directories)))
        for arch in ARCHS[:2]:
            states = {result.state for result in merged if result.planned.arch == arch}
            valid = [
                run
                for run in runs
                if (run.target, run.lock_digest, run.workload_digest) == (arch, merged[0].stack.lock_digest, "d")
            ]
            latest = {run.device: run for run in sorted(valid, key=lambda run: run.finished)}.values()
            assert "pass" not in states or any(run.is_verified_pass for run in latest), seed
            assert not any(run.status == "fail" for run in latest) or states & {"fail", "error"}, seed
            observed |= states
    assert observed == {"pass", "fail", "error", "unknown"}
