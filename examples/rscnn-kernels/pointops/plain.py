"""The same operations in plain torch."""

import torch


def _squared_distances(xyz: torch.Tensor, centres: torch.Tensor) -> torch.Tensor:
    """(cloud, centre, point)"""
    chosen = xyz.gather(1, centres[:, :, None].expand(-1, -1, 3))
    return (chosen[:, :, None] - xyz[:, None]).square().sum(3)


def sample_farthest_points(xyz: torch.Tensor, count: int) -> torch.Tensor:
    centres = xyz.new_zeros((len(xyz), 1), dtype=torch.long)
    while centres.shape[1] < count:
        centres = torch.cat([centres, _squared_distances(xyz, centres).amin(1).argmax(1, keepdim=True)], 1)
    return centres


def query_balls(xyz: torch.Tensor, centres: torch.Tensor, radius: float, neighbours: int) -> torch.Tensor:
    distances, points = _squared_distances(xyz, centres), xyz.shape[1]
    inside = (distances > 0) & (distances < radius**2)
    first = torch.where(inside, torch.arange(points, device=xyz.device), points).sort(2).values[:, :, : neighbours - 1]
    return torch.cat([centres[:, :, None], torch.where(first < points, first, centres[:, :, None])], 2)


def group(values: torch.Tensor, groups: torch.Tensor) -> torch.Tensor:
    indices = groups.flatten(1)[:, None].expand(-1, values.shape[1], -1)
    return values.gather(2, indices).unflatten(2, groups.shape[1:])
