# flash-attention's x86-64 wheels: Python x torch x toolkit, and both C++ ABIs for the one torch that has the old one.
arch: [A100, H100, B200, RTX 5090]
python: [3.10, 3.11, 3.12, 3.13]
toolkit: 12.9
stacks:
  torch2.6: {packages: torch==2.6.0, cuda: 12.6, env: {FLASH_ATTENTION_FORCE_CXX11_ABI: [FALSE, TRUE]}}
  cuda12: {vary: {torch: [2.7.1, 2.8.0, 2.9.1, 2.10.0]}, cuda: 12.8}
  cuda13: {vary: {torch: [2.9.1, 2.10.0]}, cuda: 13.0, toolkit: 13.0}
packages: [pytest]
build:
  requires: [packaging, psutil]
  env: {FLASH_ATTENTION_FORCE_BUILD: TRUE, MAX_JOBS: 2}
  timeout: 18000
workloads:
  tests: {run: pytest tests/test_flash_attn.py, cpu: false, timeout: 7200}
