# The Linux GPU part of bitsandbytes' nightly tests: each CUDA goes with one torch, on three GPUs.
arch: [T4, A10, L40S]
stacks:
  cu118: {cuda: 11.8, packages: torch==2.4.1, base: "nvidia/cuda:11.8.0-devel-ubuntu22.04"}
  cu126: {cuda: 12.6, packages: torch==2.11.0}
  cu128: {cuda: 12.8, packages: torch==2.10.0, tags: pull-request}
  cu130: {cuda: 13.0, packages: torch==2.12.0}
  nightly: {cuda: 13.2, packages: torch, pre: true, from: {torch: nightly, triton: nightly}}
indexes:
  nightly: https://download.pytorch.org/whl/nightly/cu132
packages: [pytest, einops, lion-pytorch, scipy, transformers]
build: {env: {CMAKE_ARGS: -DCOMPUTE_BACKEND=cuda}}
workloads:
  tests: {run: pytest, cpu: false, timeout: 3600}
