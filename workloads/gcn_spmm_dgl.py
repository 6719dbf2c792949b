"""A graph convolutional network on DGL's update_all(u_mul_e, sum)."""

import dgl
import torch

import gcn_reference
import gcn_torch
import harness


def run(device: str, variant: str) -> harness.Outcome:
    weights, id_type = variant.split("-")
    problem = gcn_torch.draw(weights)
    edges = tuple(torch.from_numpy(problem.batch[end].astype(id_type)) for end in ("sources", "targets"))
    graph = dgl.graph(edges, num_nodes=gcn_reference.NODES, idtype=getattr(torch, id_type)).to(torch.device(device))

    def weighted_sum(features: torch.Tensor, edge_weights: torch.Tensor) -> torch.Tensor:
        local_graph = graph.local_var()
        local_graph.ndata["h"] = features
        local_graph.edata["w"] = edge_weights
        local_graph.update_all(dgl.function.u_mul_e("h", "w", "m"), dgl.function.sum("m", "h"))
        return local_graph.ndata["h"]

    return gcn_torch.check_and_train(problem, device, weighted_sum)


if __name__ == "__main__":
    harness.main(run, ["scalar-int32", "scalar-int64", "vector-int32", "vector-int64"])
