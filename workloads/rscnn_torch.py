"""The RS-CNN point cloud classifier, with cudnn.benchmark off and on."""

import itertools
from typing import Optional, Tuple

import numpy as np
import torch
from torch import nn

import harness
import harness_torch
import reference
import rscnn_reference
from rscnn_reference import HEAD, LEVELS, MAPPING, SUMMARY


def gather(values: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """Select points from (cloud, channel, point, 1) with (cloud, centre, neighbour) indices."""
    cloud_count, channel_count = values.shape[:2]
    selected = values.squeeze(3).gather(2, indices.view(cloud_count, 1, -1).expand(-1, channel_count, -1))
    return selected.view(cloud_count, channel_count, *indices.shape[1:])


def compute_squared_distances(points: torch.Tensor, centres: torch.Tensor) -> torch.Tensor:
    """Return (cloud, centre, point) distances. Differences, unlike a matrix product, give exactly 0 to itself."""
    differences = gather(points, centres) - points.transpose(2, 3)
    return (differences * differences).sum(1)


def sample_farthest_points(points: torch.Tensor) -> torch.Tensor:
    cloud_count, _, point_count, _ = points.shape
    centres = [torch.zeros(cloud_count, 1, 1, dtype=torch.long, device=points.device)]
    to_nearest_centre = compute_squared_distances(points, centres[0])
    while len(centres) < point_count // rscnn_reference.POINTS_PER_CENTRE:
        centres.append(to_nearest_centre.argmax(2, keepdim=True))
        to_nearest_centre = torch.min(to_nearest_centre, compute_squared_distances(points, centres[-1]))
    return torch.cat(centres, 1)


def query_balls(points: torch.Tensor, centres: torch.Tensor, radius: float) -> torch.Tensor:
    point_count = points.shape[2]
    distances = compute_squared_distances(points, centres)
    outside = (distances == 0) | (distances >= radius**2)
    ranks = torch.arange(point_count, device=points.device) + point_count * outside.long()
    first = ranks.sort(2)[0][:, :, : rscnn_reference.NEIGHBOURS - 1]
    return torch.cat([centres, torch.where(first < point_count, first, centres.expand_as(first))], 2)


class Unit(nn.Module):
    """Linear map, BatchNorm and ReLU, as the 1 x 1 convolution that the original runs on cuDNN."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Conv2d(inputs, outputs, 1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return self.norm(self.linear(values)).relu()


class RelationShapeConvolution(nn.Module):
    def __init__(self, level: rscnn_reference.Level) -> None:
        super().__init__()
        self.radius = level.radius
        if level is LEVELS[0]:
            self.lift = Unit(3, level.inputs)
        self.mapping = Unit(rscnn_reference.RELATION_CHANNELS, MAPPING)
        self.weighting = nn.Conv2d(MAPPING, level.inputs, 1)
        self.norm = nn.BatchNorm2d(level.inputs)
        self.raising = Unit(level.inputs, level.outputs)

    def forward(self, points: torch.Tensor, features: Optional[torch.Tensor]) -> Tuple[torch.Tensor, torch.Tensor]:
        centre_indices = sample_farthest_points(points)
        groups = query_balls(points, centre_indices, self.radius)
        centres, neighbours = gather(points, centre_indices), gather(points, groups)
        offsets = neighbours - centres
        lengths = (offsets * offsets).sum(1, keepdim=True).sqrt()
        relations = torch.cat([lengths, centres.expand_as(neighbours), neighbours, offsets], 1)
        grouped = self.lift(offsets) if features is None else torch.cat([offsets, gather(features, groups)], 1)
        weighted = self.norm(self.weighting(self.mapping(relations)) * grouped).relu()
        return centres, self.raising(weighted.max(3, keepdim=True)[0])


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.levels = nn.ModuleList([RelationShapeConvolution(level) for level in LEVELS])
        self.summary = Unit(3 + LEVELS[-1].outputs, SUMMARY)
        self.head = nn.ModuleList([Unit(inputs, outputs) for inputs, outputs in HEAD])
        self.dropout = nn.Dropout(0.5)
        self.classifier = nn.Linear(HEAD[-1][1], len(rscnn_reference.SHAPES))

    def forward(self, batch: harness_torch.Tensors) -> Tuple[torch.Tensor, torch.Tensor]:
        points, features = batch["points"].transpose(1, 2).unsqueeze(3).contiguous(), None
        for level in self.levels:
            points, features = level(points, features)
        assert features is not None
        hidden = self.summary(torch.cat([points, features], 1)).max(2, keepdim=True)[0]
        for unit in self.head:
            hidden = self.dropout(unit(hidden))
        logits = self.classifier(hidden.flatten(1))
        return logits, nn.functional.cross_entropy(logits, batch["labels"])


def require_cudnn(loss: torch.Tensor) -> None:
    harness.require(
        torch.backends.cudnn.is_acceptable(loss),  # type: ignore[no-untyped-call, unused-ignore]
        "the convolutions did not run on cuDNN, so cudnn.benchmark was not tested",
    )


def run(device: str, variant: str) -> harness.Outcome:
    benchmark = variant == "benchmark-on"
    torch.backends.cudnn.benchmark = benchmark
    problem = reference.draw_without_ties(rscnn_reference.draw)
    training_clouds = rscnn_reference.draw_clouds(np.random.RandomState(0), cloud_count=32, point_count=128)
    return harness_torch.check_and_train(
        Classifier(),
        problem,
        device,
        harness_torch.to_tensors(problem.batch, device),
        itertools.repeat(harness_torch.to_tensors(training_clouds, device)),
        require_cudnn if benchmark else None,
    )


if __name__ == "__main__":
    harness.main(run, ["benchmark-off", "benchmark-on"])
