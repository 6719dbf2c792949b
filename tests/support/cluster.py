"""A real Slurm cluster of two nodes, each with its own stub driver; see .ci/cluster."""

import os
import secrets
import subprocess

from tests.support.driver import StubDriver
from tests.support.project import REPOSITORY


class SlurmCluster:
    def __init__(self, directory, driver_library):
        self.directory = directory
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM_", "SBATCH_"))}
        self.env["SLURM_CONF"] = str(directory / "slurm.conf")
        self.t4, self.h100 = (
            StubDriver(driver_library, directory / node, secrets.token_hex(6)) for node in ("t4", "h100")
        )
        self.t4.set_gpus("sm_75")
        self.h100.set_gpus("sm_90", "sm_90")

    def control_nodes(self, *arguments):
        subprocess.run([REPOSITORY / ".ci/cluster", self.directory, *arguments], check=True)

    def read_output(self, *command):
        return subprocess.run(command, env=self.env, cwd="/", check=True, text=True, capture_output=True).stdout

    def list_jobs(self, states="all", field="%j"):
        """Return `field` of each job, oldest first. An envbuilder job's name is shortened to STACK/TARGET."""
        lines = self.read_output(
            "squeue", "--noheader", "--sort=i", f"--states={states}", f"--format={field}"
        ).splitlines()
        return [line.partition("/")[2] if line.startswith("envbuilder-") else line for line in lines]

    def occupy_node(self, node, *options):
        """Submit an unrelated job that takes the whole of `node`, and return its id."""
        arguments = ["--parsable", "--exclusive", f"--nodelist={node}", "--output=/dev/null", *options]
        return self.read_output("sbatch", *arguments, "--wrap=sleep 600").strip()
