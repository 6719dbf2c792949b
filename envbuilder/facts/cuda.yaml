# Source: NVIDIA's CUDA Toolkit release notes and PTX ISA release history. For each release: the Linux driver
# that shipped with it, and the version of PTX that it emits. The last three rows are unconfirmed.
toolkits:
  "8.0": {driver: "367.48", ptx: "5.0"}
  "9.0": {driver: "384.81", ptx: "6.0"}
  "9.1": {driver: "390.46", ptx: "6.1"}
  "9.2": {driver: "396.26", ptx: "6.2"}
  "10.0": {driver: "410.48", ptx: "6.3"}
  "10.1": {driver: "418.39", ptx: "6.4"}
  "10.2": {driver: "440.33", ptx: "6.5"}
  "11.0": {driver: "450.51.05", ptx: "7.0"}
  "11.1": {driver: "455.23", ptx: "7.1"}
  "11.2": {driver: "460.27.03", ptx: "7.2"}
  "11.3": {driver: "465.19.01", ptx: "7.3"}
  "11.4": {driver: "470.42.01", ptx: "7.4"}
  "11.5": {driver: "495.29.05", ptx: "7.5"}
  "11.6": {driver: "510.39.01", ptx: "7.6"}
  "11.7": {driver: "515.43.04", ptx: "7.7"}
  "11.8": {driver: "520.61.05", ptx: "7.8"}
  "12.0": {driver: "525.60.13", ptx: "8.0"}
  "12.1": {driver: "530.30.02", ptx: "8.1"}
  "12.2": {driver: "535.54.03", ptx: "8.2"}
  "12.3": {driver: "545.23.06", ptx: "8.3"}
  "12.4": {driver: "550.54.14", ptx: "8.4"}
  "12.5": {driver: "555.42.02", ptx: "8.5"}
  "12.6": {driver: "560.28.03", ptx: "8.5"}
  "12.8": {driver: "570.26", ptx: "8.7"}
  "12.9": {driver: "575.51.03", ptx: "8.8"}
  "13.0": {driver: "580.65.06", ptx: "9.0"}
  "13.1": {driver: "590.44.01", ptx: "9.1"}
  "13.2": {driver: "595.45.04", ptx: "9.2"}
  "13.3": {driver: "610.43.02", ptx: "9.3"}
  "13.4": {driver: "615", ptx: "9.4"}
  "13.5": {driver: "620", ptx: "9.5"}

# From CUDA 11 on, machine code from any minor release runs on these drivers.
oldest_drivers: {"11": "450.80.02", "12": "525.60.13", "13": "580"}

# The GCC for each nvcc; the first matching range applies. Sources: the toolkits' crt/host_config.h and the bounds in
# torch.utils.cpp_extension. nvcc 12.0 and 12.1 accept GCC 12, and then misread pybind11's headers.
gcc: {"<10.1": "7", "<11": "8", "<11.1": "9", "<11.4": "10", "<12.2": "11", "<13": "12", ">0": "13"}

# Each library's package on PyPI (without the -cuNN suffix) and on conda-forge. Up to CUDA 11, conda-forge
# ships those marked `in_toolkit` as the one package cudatoolkit. A key is also the library's extra in
# NVIDIA's cuda-toolkit wheel.
libraries:
  cudart: {wheel: nvidia-cuda-runtime, conda: cuda-cudart, in_toolkit: true}
  cublas: {wheel: nvidia-cublas, conda: libcublas, in_toolkit: true}
  cufft: {wheel: nvidia-cufft, conda: libcufft, in_toolkit: true}
  curand: {wheel: nvidia-curand, conda: libcurand, in_toolkit: true}
  cusolver: {wheel: nvidia-cusolver, conda: libcusolver, in_toolkit: true}
  cusparse: {wheel: nvidia-cusparse, conda: libcusparse, in_toolkit: true}
  nvrtc: {wheel: nvidia-cuda-nvrtc, conda: cuda-nvrtc, in_toolkit: true}
  cupti: {wheel: nvidia-cuda-cupti, conda: cuda-cupti, in_toolkit: true}
  nvtx: {wheel: nvidia-nvtx, conda: cuda-nvtx, in_toolkit: true}
  nvjitlink: {wheel: nvidia-nvjitlink, conda: libnvjitlink}
  cufile: {wheel: nvidia-cufile, conda: libcufile}
  nvcc: {wheel: nvidia-cuda-nvcc, conda: cuda-nvcc-tools}
  headers: {wheel: nvidia-cuda-runtime, conda: cuda-cudart-dev, in_toolkit: true}
  cudnn: {wheel: nvidia-cudnn, conda: cudnn}
  nccl: {wheel: nvidia-nccl, conda: nccl}

# The prefixes of NVIDIA's library files, after "lib". The driver's libcuda is not part of any stack.
library_files: [cudart, cublas, cudnn, cufft, curand, cusolver, cusparseLt, cusparse, nvrtc, nvJitLink, cupti, nccl,
  nvshmem, cufile, cutensor, npp, nvjpeg, nvgraph, nvblas, nvToolsExt, nvvm, nvfatbin, nvperf, checkpoint, pcsampling,
  cuinj, accinj]
titles: {cublas: cuBLAS, cudnn: cuDNN, cufft: cuFFT, curand: cuRAND, cusolver: cuSOLVER, cusparse: cuSPARSE, nvrtc: NVRTC}

# The number after ".so." in each CUDA release; the first matching range applies. Source: the libraries' sonames.
sonames:
  cudart: {"<11": "{cuda}", "<12": "11.0", ">0": "{major}"}
  cublas: {"<10.1": "{cuda}", ">0": "{major}"}
  cufft: {"<10.1": "{cuda}", "<12": "10", "<13": "11", "<14": "12", ">0": "*"}
  curand: {"<10.1": "{cuda}", ">0": "10"}
  cusolver: {"<10.1": "{cuda}", "<11.1": "10", "<13": "11", "<14": "12", ">0": "*"}
  cusparse: {"<10.1": "{cuda}", "<12": "{major}", "<14": "12", ">0": "*"}
  nvrtc: {"<11.2": "{cuda}", "<12": "11.2", ">0": "{major}"}

# conda-forge's name for a Python package, where PyPI's differs.
pypi_names:
  pytorch: torch
  pytorch_geometric: torch-geometric
  pytorch_scatter: torch-scatter
  pytorch_sparse: torch-sparse
  pytorch_cluster: torch-cluster
  matplotlib-base: matplotlib
  msgpack-python: msgpack
  python-flatbuffers: flatbuffers
  python-tzdata: tzdata
