"""The GCN in torch, parameterized by the aggregation step that a graph library supplies."""

import itertools
from typing import Callable, Tuple

import torch
from torch import nn

import gcn_reference
import harness
import harness_torch
import reference

# Given node features and edge weights, sums each node's incoming features times their edge's weight.
WeightedSum = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class WeightedConvolution(nn.Module):
    def __init__(self, name: str, parameters: reference.Arrays, weighted_sum: WeightedSum) -> None:
        super().__init__()
        self.linear = nn.Linear(*gcn_reference.LAYERS[name])
        self.edge_weights = nn.Parameter(torch.empty(parameters[f"{name}.edge_weights"].shape))
        self.weighted_sum = weighted_sum

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.weighted_sum(self.linear(features), self.edge_weights)


class GCN(nn.Module):
    def __init__(self, parameters: reference.Arrays, weighted_sum: WeightedSum) -> None:
        super().__init__()
        self.first = WeightedConvolution("first", parameters, weighted_sum)
        self.second = WeightedConvolution("second", parameters, weighted_sum)
        self.dropout = nn.Dropout(0.5)

    def forward(self, batch: harness_torch.Tensors) -> Tuple[torch.Tensor, torch.Tensor]:
        logits = self.second(self.dropout(self.first(batch["features"]).relu()))
        return logits, nn.functional.cross_entropy(logits, batch["labels"])


def draw(weights: str) -> reference.Problem:
    return reference.draw_without_ties(lambda random: gcn_reference.draw(random, weights == "vector"))


def check_and_train(problem: reference.Problem, device: str, weighted_sum: WeightedSum) -> harness.Outcome:
    batch = harness_torch.to_tensors(problem.batch, device)
    model = GCN(problem.parameters, weighted_sum)
    return harness_torch.check_and_train(model, problem, device, batch, itertools.repeat(batch))
