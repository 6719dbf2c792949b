"""The nodes of one target: those that jobs of this run have reported, and those cached under `trust_nodes_for`."""

import contextlib
import re
import time
from dataclasses import dataclass, field
from pathlib import Path

from envbuilder.errors import EnvbuilderError
from envbuilder.execution.gpus import has_driver
from envbuilder.execution.outcomes import Errored, Skipped
from envbuilder.execution.slurm import client
from envbuilder.execution.slurm.messages import Node
from envbuilder.matrix.spec.slurm import Placement
from envbuilder.util.files import VersionedModel


class _CachedNode(VersionedModel):
    node: Node
    # The result of `_read_boot_identity`, and the time of the report.
    life: tuple[str, ...]
    when: float


@dataclass
class NodePool:
    target: str
    placement: Placement
    partition: client.Partition
    # Where its nodes are cached for later runs, if they are.
    cache_directory: Path | None
    known_nodes: dict[str, Node] = field(default_factory=dict)
    failed_nodes: dict[str, Errored] = field(default_factory=dict)
    had_nodes: bool = False
    down_since: float | None = None

    def add_node(self, node: Node) -> None:
        if self.cache_directory and node.gpus and self.known_nodes.get(node.name) != node:
            cached = _CachedNode(node=node, life=_read_boot_identity(node.name), when=time.time())
            cached.save(self.cache_directory / f"{node.name}.json")
        self.known_nodes[node.name] = node

    def load_cached_nodes(self, max_age_seconds: int) -> None:
        for path in self.cache_directory.glob("*.json") if self.cache_directory else ():
            with contextlib.suppress(EnvbuilderError):  # a node that was removed, or an invalid file
                cached = _CachedNode.load(path)
                node, is_recent = cached.node, 0 <= time.time() - cached.when < max_age_seconds
                is_candidate = is_recent and node.gpus[0].arch == self.target and cached.life
                if is_candidate and cached.life == _read_boot_identity(node.name):
                    self.known_nodes[node.name] = node

    def get_excluded_nodes(self, driver: str | None) -> dict[str, Skipped | Errored]:
        """Return the nodes that cannot run a stack that requires `driver`, each with the outcome to report."""
        wrong_driver = {
            name: Skipped(message=f"The stack is for driver {driver}, and the nodes that were tried have {gpu.driver}.")
            for name, node in self.known_nodes.items()
            for gpu in node.gpus
            if not has_driver(gpu, driver)
        }
        return {**wrong_driver, **self.failed_nodes}


def _read_boot_identity(node_name: str) -> tuple[str, ...]:
    """Return values that change when the node or its slurmd restarts or is reconfigured; () if it is out of service."""
    output = client.run_slurm_command("scontrol", "show", "node", node_name)
    if re.search(r"\bState=\S*(DOWN|DRAIN|FAIL|NOT_RESPONDING|\*)", output):
        return ()
    return tuple(re.findall(r"\b(?:BootTime|SlurmdStartTime|Gres|ActiveFeatures)=\S*", output))
