arch: [T4, RTX 4060, H100, RTX 5090]
frameworks:
  torch: [2.2.1, 2.10.0]
packages: [pytest]
build: .
workloads:
  tests: pytest
sources: [pypi]
expect:
  - {cuda: "<12.8", arch: RTX 5090, reason: CUDA 12.1 is older than Blackwell.}
