arch: [RTX 4060]
stacks:
  # The report had dgl-cu110 0.7.0 and torch 1.8 or 1.10; these are the nearest that PyPI and conda-forge hold.
  reported: {cuda: 11.1, packages: [torch==1.9.1, dgl-cu110==0.6.1]}
  fixed: {packages: [torch==2.0.1, dgl-cu111==0.6.1]}
workloads: [gcn-spmm]
sources: [pypi, conda-forge]
expect:
  - {stack: reported, reason: Its cuSPARSE is older than the GPU.}
