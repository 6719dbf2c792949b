"""Point clouds of four shapes, and a narrow RS-CNN classifier in float64."""

from typing import Any, NamedTuple, Tuple

import numpy as np

import reference
from reference import Array, Arrays


class Level(NamedTuple):
    radius: float
    inputs: int
    outputs: int


# Each shape is the unit ball's surface under a norm, stretched along the axes: sphere, cube, disc, rod.
SHAPES = [(2, (1, 1, 1)), (np.inf, (0.7, 0.7, 0.7)), (2, (1, 1, 0.3)), (2, (0.4, 0.4, 1.2))]
LIFTED = 8
LEVELS = [Level(0.6, LIFTED, 16), Level(1.2, 3 + 16, 32)]
POINTS_PER_CENTRE = 4
NEIGHBOURS = 8
RELATION_CHANNELS = 10
MAPPING = 16
SUMMARY = 64
HEAD = [(SUMMARY, 32), (32, 16)]
BATCH_NORM_EPSILON = 1e-5


def draw_clouds(random: Any, cloud_count: int, point_count: int) -> Arrays:
    labels = np.arange(cloud_count, dtype=np.int64) % len(SHAPES)
    surfaces = []
    for label in labels:
        norm, scale = SHAPES[label]
        directions = random.normal(size=(point_count, 3))
        surfaces.append(directions / np.linalg.norm(directions, norm, axis=1, keepdims=True) * scale)
    return {"points": np.array(surfaces, np.float32), "labels": labels}


def draw(random: Any) -> reference.Problem:
    """Draw a problem with few points, because each point raises the probability of a tie."""
    batch = draw_clouds(random, cloud_count=8, point_count=64)
    parameters: Arrays = {}

    def add_norm(name: str, channels: int) -> None:
        parameters[f"{name}.weight"] = reference.normal(random, channels, mean=1, deviation=0.1)
        parameters[f"{name}.bias"] = reference.normal(random, channels, deviation=0.1)

    def add_unit(name: str, inputs: int, outputs: int) -> None:
        parameters[f"{name}.linear.weight"] = reference.draw_matrix(random, inputs, outputs)
        add_norm(f"{name}.norm", outputs)

    add_unit("levels.0.lift", 3, LIFTED)
    for index, level in enumerate(LEVELS):
        name = f"levels.{index}"
        add_unit(f"{name}.mapping", RELATION_CHANNELS, MAPPING)
        parameters.update(reference.draw_linear(random, f"{name}.weighting", MAPPING, level.inputs))
        add_norm(f"{name}.norm", level.inputs)
        add_unit(f"{name}.raising", level.inputs, level.outputs)
    add_unit("summary", 3 + LEVELS[-1].outputs, SUMMARY)
    for index, (inputs, outputs) in enumerate(HEAD):
        add_unit(f"head.{index}", inputs, outputs)
    parameters.update(reference.draw_linear(random, "classifier", HEAD[-1][1], len(SHAPES)))

    clouds = np.arange(len(batch["points"]))[:, None, None]
    points = batch["points"].astype(np.float64)
    neighbourhoods = []
    for level in LEVELS:
        groups = np.array([_group_points(cloud, level.radius) for cloud in points])
        neighbourhoods.append((groups, points[clouds, groups]))
        points = points[clouds, groups][:, :, 0]

    def forward(parameters: Arrays) -> Tuple[Array, Array]:
        features = None
        for index, (groups, neighbours) in enumerate(neighbourhoods):
            grouped = None if features is None else features[clouds, groups]
            features = _convolve(parameters, f"levels.{index}", neighbours, grouped)
        hidden = reference.maximum(_apply_unit(parameters, "summary", np.concatenate([points, features], -1)), 1)
        for index in range(len(HEAD)):
            hidden = _apply_unit(parameters, f"head.{index}", hidden)
        logits = reference.linear(parameters, "classifier", hidden)
        return logits, reference.cross_entropy(logits, batch["labels"])

    return reference.Problem(parameters, batch, forward)


def _group_points(cloud: Array, radius: float) -> Array:
    """Return, for each centre, its index and then the first points in its ball, padded with the centre."""
    distances = np.linalg.norm(cloud[:, None] - cloud, axis=-1)
    centres = [0]
    while len(centres) < len(cloud) // POINTS_PER_CENTRE:
        to_nearest_centre = distances[centres].min(0)
        reference.require_no_tie(to_nearest_centre.max() - to_nearest_centre)
        centres.append(int(to_nearest_centre.argmax()))
    reference.require_no_tie(distances[centres] - radius)
    groups = []
    for centre in centres:
        inside = np.flatnonzero((distances[centre] > 0) & (distances[centre] < radius))
        groups.append([centre, *inside, *[centre] * NEIGHBOURS][:NEIGHBOURS])
    return groups


def _convolve(parameters: Arrays, name: str, neighbours: Array, features: Array) -> Array:
    centres = np.broadcast_to(neighbours[:, :, :1], neighbours.shape)
    offsets = neighbours - centres
    lengths = np.linalg.norm(offsets, axis=-1, keepdims=True)
    mapped = _apply_unit(parameters, f"{name}.mapping", np.concatenate([lengths, centres, neighbours, offsets], -1))
    if features is None:
        features = _apply_unit(parameters, f"{name}.lift", offsets)
    else:
        features = np.concatenate([offsets, features], -1)
    weighted = reference.linear(parameters, f"{name}.weighting", mapped) * features
    # ReLU commutes with the maximum, and after it only the maxima can be tied at zero.
    pooled = reference.relu(reference.maximum(_normalise(parameters, f"{name}.norm", weighted), 2))
    return _apply_unit(parameters, f"{name}.raising", pooled)


def _apply_unit(parameters: Arrays, name: str, values: Array) -> Array:
    values = reference.linear(parameters, f"{name}.linear", values)
    return reference.relu(_normalise(parameters, f"{name}.norm", values))


def _normalise(parameters: Arrays, name: str, values: Array) -> Array:
    all_but_channels = tuple(range(values.ndim - 1))
    centred = values - values.mean(all_but_channels)
    deviation = np.sqrt((centred * centred).mean(all_but_channels) + BATCH_NORM_EPSILON)
    return centred * (parameters[f"{name}.weight"] / deviation) + parameters[f"{name}.bias"]
