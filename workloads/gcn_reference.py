"""A graph with planted communities, and a two-layer GCN with learned edge weights in float64."""

from typing import Any, Tuple

import numpy as np

import reference
from reference import Array, Arrays

NODES = 1000
FEATURES = 32
HIDDEN = 16
CLASSES = 4
LAYERS = {"first": (FEATURES, HIDDEN), "second": (HIDDEN, CLASSES)}


def draw(random: Any, vector_weights: bool) -> reference.Problem:
    labels = random.randint(CLASSES, size=NODES).astype(np.int64)
    edge_probability = np.where(labels[:, None] == labels, 0.02, 0.002)
    adjacency = (random.rand(NODES, NODES) < edge_probability) | np.eye(NODES, dtype=bool)
    # Shuffled, so that a kernel must map edge ids to find the right weight.
    sources, targets = random.permutation(np.argwhere(adjacency)).T.copy()
    features = reference.normal(random, NODES, FEATURES) + reference.normal(random, CLASSES, FEATURES)[labels]

    normalised = (adjacency.sum(1)[sources] * adjacency.sum(0)[targets])[:, None] ** -0.5
    parameters = {}
    for name, (input_size, output_size) in LAYERS.items():
        parameters.update(reference.draw_linear(random, f"{name}.linear", input_size, output_size))
        jitter = random.uniform(0.5, 1.5, (len(sources), output_size if vector_weights else 1))
        parameters[f"{name}.edge_weights"] = (normalised * jitter).astype(np.float32)

    def convolve(parameters: Arrays, name: str, values: Array) -> Array:
        values = reference.linear(parameters, f"{name}.linear", values)
        messages = values[sources] * parameters[f"{name}.edge_weights"]
        sums = np.zeros(values.shape, messages.dtype)
        np.add.at(sums, targets, messages)
        return sums

    def forward(parameters: Arrays) -> Tuple[Array, Array]:
        logits = convolve(parameters, "second", reference.relu(convolve(parameters, "first", features)))
        return logits, reference.cross_entropy(logits, labels)

    batch = {"sources": sources, "targets": targets, "features": features, "labels": labels}
    return reference.Problem(parameters, batch, forward)
