# DGL's current GPU builds, which only DGL's own index has, on the torch releases that they were built for.
# docs/status.md says whether this matrix has been run.
cuda: [11.8, 12.1, 12.4]
arch: [T4, A100, RTX 3090, RTX 4060, H100]
frameworks:
  torch: {versions: [2.1.2, 2.3.1, 2.4.0], with: [dgl]}
workloads: [gcn-spmm, edge-loader]
sources: [pypi, vendor]
