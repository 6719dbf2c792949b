"""Samples a heterograph's edges with a fan-out of 4 x 3 layers, in batches of 512.

usage: python sample.py ragged|flat
"""

import sys

import dgl
import numpy as np
import torch

random = np.random.RandomState(0)
users, items = random.randint(300, size=(2, 2000))
graph = dgl.heterograph({("user", "buys", "item"): (users, items), ("item", "sold", "user"): (items, users)})

# One array of edge ids for each user, and users have different numbers of edges.
ids_by_user = [np.flatnonzero(users == user) for user in range(300)]
ids = np.array(ids_by_user, dtype=object) if sys.argv[1] == "ragged" else np.concatenate(ids_by_user)

sampler = dgl.dataloading.MultiLayerNeighborSampler([4] * 3)
loader = dgl.dataloading.EdgeDataLoader(graph, {"buys": torch.as_tensor(ids)}, sampler, batch_size=512)
device = "cuda" if torch.cuda.is_available() else "cpu"
for _, _, blocks in loader:
    print(blocks[0].to(device).in_degrees(etype="buys").sum().item(), "edges in the first layer")
