arch: [T4, RTX 4060, H100]
runtime: host
stacks:
  tiny: {packages: [six==1.16.0], env: {MODE: fast}}
workloads:
  train: python train.py
  suite:
    run: python -m unittest test_model
    uses: six
    timeout: 90
    env: {SEED: 1}
    shm: 1m
  old-api: python train.py && python -c "import six; assert six.__version__ == '1.15.0', 'CUDA out of memory'"
  new-api: python train.py && python -c "import six; assert six.__version__ == '1.16.0'"
exclude: [{arch: T4, workload: old-api, reason: too slow}]
expect: [{workload: new-api, arch: T4, reason: known}]
