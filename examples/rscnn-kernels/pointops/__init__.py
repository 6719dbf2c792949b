"""RS-CNN's sampling, ball query and grouping, compiled. `pointops.plain` has the same three in plain torch."""

from pathlib import Path
from typing import Any

import torch

[_library] = Path(__file__).parent.glob("_C.*.so")
torch.ops.load_library(str(_library))


def sample_farthest_points(xyz: torch.Tensor, count: int) -> torch.Tensor:
    """(cloud, point, 3) gives the indices (cloud, centre), starting from point 0."""
    return torch.ops.pointops.sample(xyz.detach(), count)


def query_balls(xyz: torch.Tensor, centres: torch.Tensor, radius: float, neighbours: int) -> torch.Tensor:
    """The indices (cloud, centre, neighbour). Each group starts with its centre, and is padded with it."""
    return torch.ops.pointops.query(xyz.detach(), centres, radius, neighbours)


def group(values: torch.Tensor, groups: torch.Tensor) -> torch.Tensor:
    """(cloud, channel, point) gives (cloud, channel, centre, neighbour)."""
    return _Group.apply(values, groups)


class _Group(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: torch.Tensor, groups: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(groups)
        context.points = values.shape[2]
        return torch.ops.pointops.group(values, groups)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return torch.ops.pointops.ungroup(gradient, *context.saved_tensors, context.points), None
