"""A user-item heterograph, the invariants of a sampled batch, and link prediction on it in float64."""

from typing import Any, Dict, List, NamedTuple, Tuple

import numpy as np

import reference
from harness import require
from reference import Array, Arrays

NODES = {"user": 640, "item": 480}
RELATIONS = {"buys": ("user", "item"), "bought_by": ("item", "user"), "follows": ("user", "user")}
COMMUNITIES = 16
WIDTH = 16
LAYERS = 3
FAN_OUT = 4
BATCH_SIZE = 512
NEGATIVES = 5
EDGES = 8 * BATCH_SIZE

# Source and target ids in the whole graph.
Edges = Tuple[Array, Array]


class Block(NamedTuple):
    targets: Arrays
    edges: Dict[str, Edges]


class Sample(NamedTuple):
    positive: Edges
    negative: Edges
    blocks: List[Block]


def draw_edges(random: Any) -> Dict[str, Edges]:
    """Draw edges that each join two nodes of one community, which is a node's id modulo COMMUNITIES."""
    edges = {}
    for relation in ("buys", "follows"):
        sources, targets = (np.arange(NODES[kind]) % COMMUNITIES for kind in RELATIONS[relation])
        pairs = random.permutation(np.argwhere(sources[:, None] == targets))[:EDGES]
        edges[relation] = (pairs[:, 0].copy(), pairs[:, 1].copy())
    edges["bought_by"] = (edges["buys"][1], edges["buys"][0])
    return edges


def draw_features(random: Any) -> Arrays:
    centres = reference.normal(random, COMMUNITIES, WIDTH)
    return {
        kind: centres[np.arange(count) % COMMUNITIES] + reference.normal(random, count, WIDTH)
        for kind, count in NODES.items()
    }


def count_edges(relation: str, edges: Edges) -> Array:
    """Return the adjacency matrix of `edges`, with a row for each target."""
    source_kind, target_kind = RELATIONS[relation]
    counts = np.zeros((NODES[target_kind], NODES[source_kind]))
    np.add.at(counts, (edges[1], edges[0]), 1)
    return counts


def check_sample(sample: Sample, edges: Dict[str, Edges], seeds: Array) -> None:
    """Validate `sample`. The reference computes on the sampled blocks, so it cannot detect errors in them."""
    seed_edges = (edges["buys"][0][seeds], edges["buys"][1][seeds])
    bought = count_edges("buys", seed_edges)
    require(
        np.array_equal(count_edges("buys", sample.positive), bought),
        "wrong sample: the positive edges are not the seed edges",
    )
    require(
        np.array_equal(count_edges("buys", sample.negative).sum(0), NEGATIVES * bought.sum(0)),
        f"wrong sample: a seed edge lacks its {NEGATIVES} negative edges",
    )
    require(len(sample.blocks) == LAYERS, f"wrong sample: {len(sample.blocks)} blocks instead of {LAYERS}")
    excluded = {"buys": bought, "bought_by": bought.T, "follows": np.zeros((NODES["user"], 1))}
    for relation, (_, target_kind) in RELATIONS.items():
        present = count_edges(relation, edges[relation])
        # DGL may drop the excluded edges after it has sampled.
        min_degrees = np.minimum(present.sum(1), FAN_OUT) - excluded[relation].sum(1)
        for block in sample.blocks:
            sampled = count_edges(relation, block.edges[relation])
            require(
                np.all(sampled <= present - excluded[relation]),
                f"wrong sample: a {relation} edge is excluded, repeated or not in the graph",
            )
            degrees, targets = sampled.sum(1), block.targets[target_kind]
            require(
                np.all(degrees <= FAN_OUT) and np.all(degrees[targets] >= min_degrees[targets]),
                f"wrong sample: the fan-out over {relation} is not {FAN_OUT}",
            )


def draw(random: Any, features: Arrays, sample: Sample) -> reference.Problem:
    """Draw a smooth model, so that `sample`, which differs from run to run, cannot produce a tie."""
    parameters = {}
    means = []
    for layer, block in enumerate(sample.blocks):
        for kind in NODES:
            parameters.update(reference.draw_linear(random, f"layers.{layer}.own.{kind}", WIDTH, WIDTH))
        for relation in RELATIONS:
            parameters[_get_weight_name(layer, relation)] = reference.draw_matrix(random, WIDTH, WIDTH)
        counts = {relation: count_edges(relation, block.edges[relation]) for relation in RELATIONS}
        means.append({name: rows / np.maximum(rows.sum(1, keepdims=True), 1) for name, rows in counts.items()})

    def forward(parameters: Arrays) -> Tuple[Array, Array]:
        hidden = features
        for layer, mean in enumerate(means):
            sums = {kind: reference.linear(parameters, f"layers.{layer}.own.{kind}", hidden[kind]) for kind in NODES}
            for relation, (source_kind, target_kind) in RELATIONS.items():
                messages = hidden[source_kind] @ parameters[_get_weight_name(layer, relation)]
                # Read as pairs of floats, complex messages need no complex copy of the large matrix.
                received = (mean[relation] @ messages.view(np.float64)).view(messages.dtype)
                sums[target_kind] = sums[target_kind] + received
            hidden = {kind: np.tanh(values) for kind, values in sums.items()}
        positive, negative = (
            (hidden["user"][users] * hidden["item"][items]).sum(1)
            for users, items in (sample.positive, sample.negative)
        )
        loss = np.log(1 + np.exp(-positive)).mean() + np.log(1 + np.exp(negative)).mean()
        return np.concatenate([positive, negative]), loss

    return reference.Problem(parameters, features, forward)


def _get_weight_name(layer: int, relation: str) -> str:
    return f"layers.{layer}.neighbours.mods.{relation}.weight"
