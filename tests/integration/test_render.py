import json
import shutil
import subprocess
import sysconfig

from tests.support.project import read_log

# Installers write different metadata, and scripts contain the prefix.
LIST_FILES = """
import hashlib, json, os, sys
files = {}
for parent, _, names in os.walk(sys.prefix):
    for name in names:
        path = os.path.join(parent, name)
        if not any(part in path for part in ("conda-meta", "__pycache__", ".dist-info", "/.", "CACHEDIR.TAG")):
            content = os.readlink(path).encode() if os.path.islink(path) else open(path, "rb").read()
            relocated = sys.prefix.encode() in content
            files[os.path.relpath(path, sys.prefix)] = relocated or hashlib.sha256(content).hexdigest()
print(json.dumps(files))
"""


def test_the_shipped_locks_are_current_and_render_clean_under_hadolint(project):
    project.copy_shipped_matrix()
    assert "locked Python" not in project.run_cli("render").stderr
    dockerfiles = list(project.directory.glob("stacks/*/Dockerfile"))
    assert len(dockerfiles) == 5
    hadolint = shutil.which("hadolint", path=sysconfig.get_path("scripts"))
    linted = subprocess.run([hadolint, "--failure-threshold=style", *dockerfiles], capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")


def test_the_image_has_the_same_files_as_the_mounted_stack(project, docker, index):
    index.add_wheel("/torch/", "torch", "2.4.1+cu118")
    project.env["ENVBUILDER_PYTORCH_INDEX"] = index.url.replace("//", "//me:hunter2@")
    project.write_file("list_files.py", LIST_FILES)
    project.write_spec(
        "stacks: {mixed: {python: 3.11, packages: [six==1.16.0, torch==2.4.1+cu118], repair: false}}",
        f"arch: [H100]\nruntime: docker\nbase: {docker.base}",
        'workloads: {files: "python list_files.py; echo $CONDA_PREFIX"}',
    )
    mounted = read_log(project.get_results()[0]["cpu"]).splitlines()
    in_image = read_log(project.get_results("--images", "--build-network", "host")[0]["cpu"]).splitlines()
    assert (in_image[2], mounted[2] != in_image[2]) == ("/opt/stack", True)
    assert json.loads(in_image[1]) == json.loads(mounted[1])
    assert "lib/python3.11/site-packages/torch/__init__.py" in json.loads(in_image[1])
    for image in docker.client.images.list("envbuilder/mixed"):
        assert "hunter2" not in str(image.history())
        image.remove()
