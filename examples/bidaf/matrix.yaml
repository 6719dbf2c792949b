arch: [T4]
stacks:
  reported: {packages: [tensorflow==1.13.1]}
  gpu-build: {packages: [tensorflow-gpu==1.15.5]}
workloads:
  cudnn-lstm: python encoder.py cudnn
  plain-lstm: python encoder.py plain
sources: [pypi]
expect:
  - {stack: reported, workload: cudnn-lstm, reason: This build has no GPU kernels.}
