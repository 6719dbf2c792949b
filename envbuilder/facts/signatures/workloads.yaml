# The checks of the built-in workloads. Source: workloads/, described in docs/workloads.md.
- match: |
    check failed: {wrong |nan or infinity|the loss }
  causes: {wrong-result: 0.9, toolkit-too-old-for-gpu: 0.3}
- match: |
    check failed: @ computed on * instead of
    check failed: *{did not run on cudnn|compiled no kernel|does not use|cannot use cudnn}
  causes: {gpu-not-used: 0.7, cpu-only-build: 0.3, cuda-library-missing: 0.3}
- match: |
    check failed: {the plain lstm ran|tensorflow did not say}
  causes: {wrong-result: 0.5}
  fix: The workload could not confirm which kernels ran, so its result on this stack proves nothing.
