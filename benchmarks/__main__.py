import argparse
import os
import signal
import tempfile
from pathlib import Path

from benchmarks.commands import time_commands
from benchmarks.stacks import CONTENDERS, compare_contenders
from envbuilder.util.temporary_directory import remove_tree

parser = argparse.ArgumentParser("nox -s bench --", description="Prints Markdown tables of times, against the goals.")
parser.add_argument("--only", choices=["stacks", "commands"], help="one of the two parts")
parser.add_argument("--small", action="store_true", help="tiny stacks and matrices, to test the benchmark itself")
parser.add_argument("--package", default="torch", help="the package in the stacks (default: torch)")
parser.add_argument(
    "--versions", nargs="+", default=["2.2.2", "2.3.1", "2.4.1", "2.3.0"], help="the last is the one added later"
)
parser.add_argument("--python", default="3.11")
parser.add_argument("--code", help="the workload, as Python source (default: import the package)")
parser.add_argument("--contenders", nargs="+", choices=list(CONTENDERS), default=list(CONTENDERS))
parser.add_argument("--rounds", type=int, default=1, help="repetitions of the comparison; the median is shown")
parser.add_argument("--base", default=os.environ.get("TEST_BASE_IMAGE", "debian:bookworm-slim"))
parser.add_argument("--client", default="docker", help="a Docker client that supports BuildKit")
parser.add_argument("--build-network", help="as for docker build --network")
parser.add_argument(
    "--directory", type=Path, default=Path("/var/tmp"), help="the working directory; it must be on the engine's disk"
)
if parser.parse_args().small:
    parser.set_defaults(package="six", versions=["1.14.0", "1.15.0", "1.16.0", "1.17.0"])
options = parser.parse_args()
if len(set(options.versions)) < max(2, len(options.versions)) or options.rounds < 1:
    parser.error("--versions needs two or more different versions, and --rounds must be at least 1")

signal.signal(signal.SIGTERM, signal.default_int_handler)
directory = Path(tempfile.mkdtemp(prefix="envbuilder-bench-", dir=options.directory)).resolve()
try:
    if options.only != "commands":
        print(compare_contenders(options, directory), flush=True)
    if options.only != "stacks":
        print(time_commands(directory, (100, 1000) if options.small else (1000, 10_000), 1 if options.small else 3))
finally:
    remove_tree(directory)
