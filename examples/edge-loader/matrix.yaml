arch: [T4]
stacks:
  reported: {python: 3.6, packages: [torch==1.9.1, dgl-cu102==0.5.3]}
  newer: {python: 3.6, packages: [torch==1.9.1, dgl-cu102==0.6.1]}
workloads:
  ragged-ids: python sample.py ragged
  flat-ids: python sample.py flat
sources: [pypi]
expect:
  - {workload: ragged-ids, reason: The ids are malformed.}
