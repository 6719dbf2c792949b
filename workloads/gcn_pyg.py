"""A graph convolutional network on PyG's message passing."""

import numpy as np
import torch
from torch_geometric.nn import MessagePassing

import gcn_torch
import harness


class WeightedSum(MessagePassing):
    def __init__(self, edge_index: torch.Tensor) -> None:
        super().__init__(aggr="add")
        self.edges = edge_index

    def forward(self, x: torch.Tensor, edge_weight: torch.Tensor) -> torch.Tensor:
        return self.propagate(self.edges, x=x, edge_weight=edge_weight)

    def message(self, x_j: torch.Tensor, edge_weight: torch.Tensor) -> torch.Tensor:
        """Weight each message. PyG passes the arguments by name: `x_j` is `x` at each edge's source."""
        return x_j * edge_weight


def run(device: str, variant: str) -> harness.Outcome:
    problem = gcn_torch.draw(variant)
    edge_index = torch.from_numpy(np.stack([problem.batch["sources"], problem.batch["targets"]]))
    return gcn_torch.check_and_train(problem, device, WeightedSum(edge_index.to(device)))


if __name__ == "__main__":
    harness.main(run, ["scalar", "vector"])
