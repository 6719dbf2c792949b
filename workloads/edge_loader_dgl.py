"""Link prediction on a heterograph, sampled by DGL's edge loader in worker processes."""

from typing import Any, Dict, Tuple

import dgl
import dgl.nn.pytorch
import numpy as np
import torch
from torch import nn

import edge_reference
import harness
import harness_torch
import reference
from edge_reference import BATCH_SIZE, NODES, RELATIONS, WIDTH
from harness_torch import Tensors

WORKERS = 2


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.own = nn.ModuleDict({kind: nn.Linear(WIDTH, WIDTH) for kind in NODES})
        options = {"norm": "right", "bias": False, "allow_zero_in_degree": True}
        convolutions = {relation: dgl.nn.pytorch.GraphConv(WIDTH, WIDTH, **options) for relation in RELATIONS}
        self.neighbours = dgl.nn.pytorch.HeteroGraphConv(convolutions, aggregate="sum")

    def forward(self, block: Any, hidden: Tensors) -> Tensors:
        targets = {kind: hidden[kind][: block.number_of_dst_nodes(kind)] for kind in NODES}
        received = self.neighbours(block, (hidden, targets))
        return {kind: torch.tanh(self.own[kind](targets[kind]) + received[kind]) for kind in NODES}


class LinkPredictor(nn.Module):
    def __init__(self, features: Tensors) -> None:
        super().__init__()
        self.features = features
        self.layers = nn.ModuleList([Layer() for _ in range(edge_reference.LAYERS)])

    def forward(self, batch: Any) -> Tuple[torch.Tensor, torch.Tensor]:
        input_nodes, positive_graph, negative_graph, blocks = batch
        device = self.features["user"].device
        hidden = {kind: self.features[kind][input_nodes[kind].to(device)] for kind in NODES}
        for layer, block in zip(self.layers, blocks):
            hidden = layer(block.to(device), hidden)
        positive, negative = (score(graph.to(device), hidden) for graph in (positive_graph, negative_graph))
        loss = nn.functional.softplus(-positive).mean() + nn.functional.softplus(negative).mean()
        return torch.cat([positive, negative]), loss


def score(pairs: Any, hidden: Tensors) -> torch.Tensor:
    pairs = pairs.local_var()
    for kind in NODES:
        pairs.nodes[kind].data["h"] = hidden[kind]
    pairs.apply_edges(dgl.function.u_dot_v("h", "h", "score"), etype="buys")
    return pairs.edges["buys"].data["score"].view(-1)


def make_loader(edges: Dict[str, edge_reference.Edges], seeds: reference.Array) -> Any:
    graph = dgl.heterograph(
        {
            (source, relation, target): tuple(torch.from_numpy(ids) for ids in edges[relation])
            for relation, (source, target) in RELATIONS.items()
        },
        num_nodes_dict=NODES,
    )
    dataloading = dgl.dataloading
    seed_ids = {"buys": torch.from_numpy(seeds)}
    sampler = dataloading.MultiLayerNeighborSampler([edge_reference.FAN_OUT] * edge_reference.LAYERS)
    prediction_options = {
        "exclude": "reverse_types",
        "reverse_etypes": {"buys": "bought_by", "bought_by": "buys"},
        "negative_sampler": dataloading.negative_sampler.Uniform(edge_reference.NEGATIVES),
    }
    # DGL's loaders are written for fork, which Python 3.14 no longer uses by default.
    batch_options = {"batch_size": BATCH_SIZE, "num_workers": WORKERS, "multiprocessing_context": "fork"}
    if hasattr(dataloading, "EdgeDataLoader"):
        return dataloading.EdgeDataLoader(graph, seed_ids, sampler, **prediction_options, **batch_options)
    edge_sampler = dataloading.as_edge_prediction_sampler(sampler, **prediction_options)
    return dataloading.DataLoader(graph, seed_ids, edge_sampler, **batch_options)


def read_nodes(graph: Any, kind: str) -> reference.Array:
    """Return the source node ids, which begin with the targets. The targets' own ids can be invalid in DGL 0.5."""
    return graph.srcnodes[kind].data[dgl.NID].numpy()


def read_edges(graph: Any, relation: str) -> edge_reference.Edges:
    source_kind, target_kind = RELATIONS[relation]
    sources, targets = graph.edges(etype=relation, order="eid")
    return read_nodes(graph, source_kind)[sources.numpy()], read_nodes(graph, target_kind)[targets.numpy()]


def read_sample(batch: Any) -> edge_reference.Sample:
    _, positive_graph, negative_graph, blocks = batch
    return edge_reference.Sample(
        read_edges(positive_graph, "buys"),
        read_edges(negative_graph, "buys"),
        [
            edge_reference.Block(
                {kind: read_nodes(block, kind)[: block.number_of_dst_nodes(kind)] for kind in NODES},
                {relation: read_edges(block, relation) for relation in RELATIONS},
            )
            for block in blocks
        ],
    )


def run(device: str, variant: str) -> harness.Outcome:
    random = np.random.RandomState(0)
    edges, features = edge_reference.draw_edges(random), edge_reference.draw_features(random)
    model = LinkPredictor(harness_torch.to_tensors(features, device))
    # One long epoch forks the workers once, before there is a GPU graph that they might try to free.
    seeds = np.resize(random.permutation(edge_reference.EDGES), (1 + harness.MAX_STEPS) * BATCH_SIZE)
    batches = iter(make_loader(edges, seeds))

    checked_batch = next(batches)
    sample = read_sample(checked_batch)
    edge_reference.check_sample(sample, edges, seeds[:BATCH_SIZE])
    problem = edge_reference.draw(random, features, sample)
    return harness_torch.check_and_train(model, problem, device, checked_batch, batches)


if __name__ == "__main__":
    harness.main(run, ["workers"])
