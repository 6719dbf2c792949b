"""The four reports in examples/: reproduced where a CPU suffices, and predicted otherwise."""

import shutil

import pytest

from tests.support.project import REPOSITORY, read_log


@pytest.fixture
def run_example(project):
    def run(name, *arguments):
        outputs = shutil.ignore_patterns("stacks", "results", "report")
        shutil.copytree(REPOSITORY / "examples" / name, project.directory, ignore=outputs, dirs_exist_ok=True)
        results = project.get_results("--runtime", "host", *arguments)
        return {(result["stack"], result["workload"]): result for result in results}

    return run


def get_diagnosis(result):
    cause = result["cpu"]["causes"][0]
    return cause["cause"], cause["blame"]


def test_the_edge_loaders_ids(run_example):
    results = run_example("edge-loader")
    for stack in ("reported", "newer"):
        assert "can't convert np.ndarray of type numpy.object_" in read_log(results[stack, "ragged-ids"]["cpu"])
        assert get_diagnosis(results[stack, "ragged-ids"]) == ("bad-input-data", "code")
        assert results[stack, "flat-ids"]["cpu"]["status"] == "pass"


def test_rscnns_batch_of_one_and_its_cuda_9(run_example):
    results = run_example("rscnn")
    assert "Expected more than 1 value per channel" in read_log(results["reported", "last-batch-of-one"]["cpu"])
    assert get_diagnosis(results["reported", "last-batch-of-one"]) == ("shape-error", "code")
    assert results["reported", "drop-last"]["cpu"]["status"] == "pass"
    assert [results[stack, "rscnn"]["state"] for stack in ("reported", "fixed")] == ["at-risk", "works"]
    assert "error 11" in results["reported", "rscnn"]["prediction"]["reasons"][0]["detail"]


def test_bidafs_gpu_only_lstm(run_example, project):
    results = run_example("bidaf")
    assert (
        "suggested fix: envbuilder suggest tensorflow==1.13.1 --gpu sm_75 --source pypi"
        in project.run_cli("report").stdout
    )
    assert "No OpKernel was registered to support Op 'CudnnRNN" in read_log(results["reported", "cudnn-lstm"]["cpu"])
    assert get_diagnosis(results["reported", "cudnn-lstm"]) == ("gpu-only-op-on-cpu", "environment")
    assert results["reported", "plain-lstm"]["cpu"]["status"] == "pass"
    assert [results[stack, "cudnn-lstm"]["state"] for stack in ("reported", "gpu-build")] == ["fails", "works"]


def test_the_spmm_report_is_predicted(run_example, project):
    reported = run_example("spmm", "--stack", "reported")["reported", "gcn-spmm"]
    assert (reported["state"], reported["gpu"]) == ("at-risk", None)
    assert "cuSPARSE" in reported["prediction"]["reasons"][0]["detail"]
    fixed_arguments = ["torch==2.0.1", "dgl-cu111==0.6.1", "--gpu", "RTX 4060", "--workload", "gcn-spmm"]
    assert project.run_json("check", *fixed_arguments)["verdict"] == "works"
