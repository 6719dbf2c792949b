arch: [Titan RTX]
stacks:
  # The report had torch 0.4 on CUDA 9; PyPI's oldest is 1.0, also on CUDA 9.0.
  reported: {packages: [torch==1.0.0]}
  fixed: {packages: [torch==1.9.1]}
workloads:
  rscnn:
  last-batch-of-one: python head.py keep
  drop-last: python head.py drop
sources: [pypi]
expect:
  - {workload: last-batch-of-one, reason: BatchNorm cannot train on one sample.}
  - {stack: reported, workload: rscnn, reason: CUDA 9.0 is older than Turing.}
