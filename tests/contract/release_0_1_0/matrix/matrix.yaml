format: 1
x-small: &small {python: 3.11, tags: [small], arch: H100}
cuda: [10.2, 12.8]
arch: [T4, RTX 4060]
sources: [pypi, conda-forge]
runtime: host
base: debian:bookworm-slim
fail_on: fail
gpu_wait: 60
repair: true
env: {LOG_LEVEL: debug}
indexes:
  corp: {url: "https://wheels.example.org/simple", username_env: CORP_USER, password_env: CORP_TOKEN}
  nightly: {url: "https://wheels.example.org/links.html", flat: true}
frameworks:
  torch: {versions: [1.9.1], with: [dgl], python: 3.6, tags: [large]}
stacks:
  conda:
    <<: *small
    packages: [six, "tabulate>=0.8.9"]
    from: {six: conda-forge}
    env: {MODE: [fast, null]}
    resolution: lowest
    driver: 580
  sdist:
    <<: *small
    packages: [termcolor==1.1.0]
    vary: {six: [1.16.*]}
    overrides: [idna==3.7]
    as_of: 2025-01-01
    pre: true
    apt: [bash]
  compiled:
    <<: *small
    python: 3.8
    packages: [chumpy==0.70, "numpy<1.20"]
    toolkit: 12.1
    build:
      - {path: extension, requires: [ninja], env: {MAX_JOBS: 2}, archs: [9.0a], timeout: 900}
      - {git: "https://git.example.org/library.git", ref: v1, dependencies: false}
  private:
    <<: *small
    packages: [inhouse]
    from: {inhouse: corp}
    base: ubuntu:24.04
    repair: false
workloads:
  rscnn: {timeout: 300, env: {SEED: 1}}
  gcn-spmm:
  distributed:
    run: python train.py --distributed
    uses: [torch>=1.9]
    cpu: false
    timeout: 1200
    env: {NCCL_DEBUG: INFO}
    secrets: [HUB_TOKEN]
    gpus: 2
    shm: 8g
    data: [data]
    network: true
exclude:
  - {packages: "torch<2", arch: ">=sm_90", reason: Not supported.}
  - {stack: "conda-*", tags: small, env: {MODE: fast}, python: ">=3.11", driver: ">=550", workload: rscnn, reason: Too slow.}
expect:
  - {cuda: "<11", arch: ">=A100", workload: rscnn, reason: CUDA 10 is older than Ampere.}
ci: {runners: {RTX 4060: [self-hosted, ada]}, shards: 2}
slurm:
  by_default: false
  account: research
  qos: normal
  time: "1:30:00"
  memory: 32g
  cpus: 8
  setup: [module load python]
  options: {comment: matrix}
  max_jobs: 4
  retries: 1
  trust_nodes_for: 3600
  controls: {partition: cpu}
  arch:
    H100: {partition: gpu, constraint: hopper, gres: "gpu:h100"}
