# yaml-language-server: $schema=docs/matrix.schema.json
# Three generations of torch and two of TensorFlow, on five GPU architectures.
cuda: [10.2, 11.1, 12.8]
arch: [Titan RTX, RTX 3090, RTX 4060, H100, RTX 5090]
frameworks:
  torch: {versions: [1.9.1, 2.10.0], with: [dgl]}
  tensorflow: {versions: [1.15.5, 2.20.0], cuda: [10.0, 12.5]}
workloads: [gcn-spmm, edge-loader, rscnn, bidaf, cuda-libs]
sources: [pypi, conda-forge]

expect:
  - {cuda: "<11", arch: ">=sm_80", reason: CUDA 10 is older than Ampere.}
  - {cuda: "<11.8", arch: ">=sm_90", reason: CUDA 11.1 is older than Hopper.}
  - {cuda: 11.1, arch: RTX 4060, workload: [gcn-spmm, edge-loader, cuda-libs], reason: Its cuSPARSE and NVRTC predate Ada.}
  - {packages: tensorflow>=2, arch: RTX 5090, reason: TensorFlow has no machine code for Blackwell.}
