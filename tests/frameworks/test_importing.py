"""Imported research repositories, locked. Resolving their old frameworks downloads whole wheels."""

import pytest

from tests.support.git import commit_files
from tests.support.research import REPOSITORIES


@pytest.mark.parametrize(
    ("name", "stack", "expected_texts"),
    [
        ("relation-shape-cnn", "*", ["There is no torch==0.4.*", "The nearest releases are 1.0.0"]),
        ("motion-diffusion-model", "*", ["torch==1.7.1 has no CUDA 11.0 build", "Builds exist for CUDA 10.2"]),
        ("smrc-toolkit", "*", ["tensorflow-gpu 1.12.0 needs the libraries of CUDA 9.0", "nearest releases are 1.13.1"]),
        ("benchmarking-gnns", "*", ["2 locked"]),
        ("bevformer", "*", ["1 locked", "building mmcv-full-1.4.0.tar.gz", "building mmdetection3d at"]),
        ("rfdiffusion", "se3nv", ["locked", "pytorch 1.9.1 (conda-forge, CUDA 11.1)", "dgl-cu111 0.6.1"]),
    ],
)
def test_research_repositories_lock_or_name_the_pin(project, tmp_path, name, stack, expected_texts):
    project.env |= {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{tmp_path}/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://github.com/",
    }
    commit_files(tmp_path / "open-mmlab/mmdetection3d.git", {"setup.py": "setup(name='mmdet3d')"}, "v0.17.1")
    commit_files(tmp_path / "facebookresearch/detectron2.git", {"setup.py": "setup(name='detectron2')"})
    for file, text in REPOSITORIES[name].items():
        # Not every mirror of conda-forge has BEVFormer's torch for Python 3.8.
        project.write_file(file, text.replace("python=3.8", "python=3.7"))
    project.run_cli("init", "--from", ".", "--source", "pypi", "--source", "conda-forge")
    process = project.run_cli("lock", "--stack", stack, status=None)
    assert all(expected in process.stdout + process.stderr for expected in expected_texts), process
