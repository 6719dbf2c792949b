# CUDA libraries that are absent or mixed, and their statuses, most of which have several causes.
# Sources: the libraries' headers, and the messages of the loader, torch, TensorFlow, XLA, JAX, CuPy, Numba,
# ONNX Runtime, bitsandbytes, DeepSpeed, Apex and CMake.
- match: |
    lib{cudart|cublas|cudnn|cufft|curand|cusolver|cusparse|cupti|cufile|cutensor|nccl|nvrtc|nvjitlink|nvtoolsext|nvjpeg|nvshmem|npp|nvvm|nvinfer}@{:|} {cannot open shared object|not found|no such file|=> not found}
    {could not|cannot|unable to|failed to|can t} {load|locate|find|open|dlopen} {library |module |any of |}{lib|}{cudart|cublas|cudnn|cufft|curand|cusolver|cusparse|nvrtc|nvjitlink|zlibwapi}
    unable to load any of*libcudnn
    {cudart|cublas|cublaslt|cudnn|cufft|curand|cusolver|cusparse|nvrtc}@.dll {is |was |}{not found|missing}
    lib{cublas|cudnn|cudart|nvrtc}.so.*not found in the system path
    library not loaded: @rpath/libcu
    cudnn_status_{sublibrary_loading_failed|not_supported_sublibrary_unavailable|runtime_prerequisite_missing}
    cannot find -l{cudart|cudnn|cublas|nvrtc|nccl|curand|cusparse}
    invalid handle. cannot load symbol cu
  causes: {cuda-library-missing: 0.92, cuda-library-mismatch: 0.2}
- match: |
    cuda_home {environment variable is not set|does not exist}
    cuda was not found on the system
    nvcc{.exe|}{:|} {command |was |is |}{not found|no such file|not recognized}
    no such file or directory: *{bin/|}nvcc
    {cuda|cuda_runtime|cuda_runtime_api|cuda_fp16|cudnn|cublas_v2|cusparse|cusolverdn|nccl|nvrtc}.h{:|} {no such file|file not found}
    cannot open {source|include} file{:|} cuda
    no cmake_cuda_compiler could be found
    could not find {cuda|cudatoolkit|cudnn|nvcc}{$| (|,|.}
    {cuda toolkit not found|no cuda toolset found|cuda_toolkit_root_dir not found}
    nvvmsupporterror
  causes: {cuda-library-missing: 0.86}
  fix: Compiling needs the CUDA toolkit, which wheels and runtime images lack. Install the version that the framework was built with, and set CUDA_HOME.
- match: |
    libdevice not found
    libdevice is required by this hlo module but was not found
    {couldn t|could not} {find a suitable version of|invoke} ptxas
    failed to launch ptxas
    no ptx compilation provider is available
    cannot find ptxas
  causes: {cuda-library-missing: 0.88}
  fix: XLA needs ptxas and libdevice. Install CUDA's nvcc package, and set XLA_FLAGS=--xla_gpu_cuda_data_dir to the directory that contains nvvm/.
- match: "could not load library libcudnn*error: libcuda.so: cannot open"
  causes: {cuda-library-missing: 0.93}
  fix: cuDNN looks for the driver under the name libcuda.so. Put its directory on LD_LIBRARY_PATH (in WSL, /usr/lib/wsl/lib).
- match: |
    libcuda.so cannot found
    cannot find -lcuda
    ptx jit compiler library not found
    cudaerrorjitcompilernotfound
    cuda_error_jit_compiler_not_found
  causes: {cuda-library-missing: 0.8, gpu-not-visible: 0.3}
  fix: One of the driver's own libraries is not on the search path. Run ldconfig, and check that libcuda.so and libnvidia-ptxjitcompiler reach the container.
- match: |
    cuda setup failed despite {gpu|cuda} being available
    cuda setup: {required library version not found|cuda detection failed}
    failed to create cudaexecutionprovider
    failed to load library*onnxruntime_providers_cuda
    loadlibrary failed with error 126*onnxruntime_providers_{cuda|tensorrt}
    cuda_path is set but cuda wasn t able to be loaded
    failed to import cupy
    libcudart functions unavailable
  causes: {cuda-library-missing: 0.65, cuda-library-mismatch: 0.35}

- match: |
    the detected cuda version (*) mismatches
    installed cuda version * does not match the version torch was compiled with
    cuda extensions are being compiled with a version of cuda that does not match
    cuda compiler and cuda toolkit headers are incompatible
  causes: {cuda-library-mismatch: 0.95}
  fix: Point CUDA_HOME at a toolkit of the version in torch.version.cuda, or install the torch build for your toolkit.
- match: |
    compiled with different cuda {major |}versions
  causes: {cuda-library-mismatch: 0.95, extension-abi-mismatch: 0.4}
  fix: Reinstall torch and this companion together, from the same CUDA index.
- match: |
    loaded runtime cudnn library*but source was compiled with
    cudnn version {incompatibility|mismatch}
    cudnn_status_{sublibrary_|}version_mismatch
    cudnn_status_not_supported_incompatible_cudart
    found {cuda|cudnn|cublas|cufft|cusolver|cusparse|cupti} version*but jax was built against
    outdated * installation found
    version libcu@ not {found|defined}
    version lib{nvjitlink|nvrtc|nccl}@ not {found|defined}
    {undefined symbol:|symbol} {_|}{_|}{nvjitlink|cublas|cudnn|cusparse|cusolver|cufft|nccl|cupti|nvrtc|cudagraph|cudaget|cudalaunch|cudalibrary|cudapop|cudaregister}
    lib{cudnn|cublas|cusparse|cusolver|cufft}@: undefined symbol
    could not load library libcudnn*undefined symbol
    {winerror 127|procedure entry point}*{cudnn|cublas|cusparse|nvjitlink}
    {nvlink|nvjitlink}*{newer than toolkit|may need newer version}
    multiple cupy packages are installed
    mismatched nccl version
  causes: {cuda-library-mismatch: 0.94, extension-abi-mismatch: 0.1}
- match: failed to open {lib|}nvrtc-builtins
  causes: {cuda-library-missing: 0.8, cuda-library-mismatch: 0.4}

- match: |
    {cublas|cudnn|cusparse|cusolver}_status_alloc_failed
    cufft_alloc_failed
    curand_status_allocation_failed
    cudnn_status_internal_error_device_allocation_failed
    cublas runtime error : resource allocation failed
  causes: {gpu-out-of-memory: 0.68, index-out-of-range: 0.3, cuda-library-mismatch: 0.1}
- match: cudnn_status_internal_error_host_allocation_failed
  causes: {host-out-of-memory: 0.8}
- match: |
    could not create cudnn handle{: cudnn_status_internal_error|}
    failed to get convolution algorithm
    failed to create cublas handle
    {fail|failed} to find the dnn implementation
  causes: {gpu-out-of-memory: 0.55, cuda-library-mismatch: 0.45, cuda-library-missing: 0.25, driver-too-old: 0.1}
  fix: TensorFlow takes nearly all GPU memory at start and leaves cuDNN none. Set TF_FORCE_GPU_ALLOW_GROWTH=true, and stop other processes on the GPU.
- match: |
    dnn library {initialization failed|is not found}
    no dnn {support for stream|in stream executor}
    attempting to perform blas operation using streamexecutor without blas support
  causes: {cuda-library-mismatch: 0.5, cuda-library-missing: 0.45, gpu-out-of-memory: 0.4}
- match: |
    {cublas|cusparse|cusolver}_status_not_initialized
    cublas runtime error : library not initialized
  causes: {gpu-out-of-memory: 0.45, index-out-of-range: 0.35, cuda-library-mismatch: 0.3, driver-too-old: 0.1}
- match: cudnn_status_not_initialized
  causes: {cuda-library-mismatch: 0.45, gpu-out-of-memory: 0.4, arch-not-built: 0.25, driver-too-old: 0.22}
- match: |
    {cublas|cusparse|cusolver}_status_execution_failed
    cufft_exec_failed
    the gpu program failed to execute
    blas {x|s|}{gemm|gemv}{batched|} launch failed
  causes: {toolkit-too-old-for-gpu: 0.5, gpu-out-of-memory: 0.35, index-out-of-range: 0.3, cuda-library-mismatch: 0.2, shape-error: 0.15, arch-not-built: 0.1}
- match: |
    cudnn_status_{execution_failed|mapping_error}
    cudnn launch failure
  causes: {toolkit-too-old-for-gpu: 0.5, gpu-out-of-memory: 0.35, cuda-library-mismatch: 0.3, arch-not-built: 0.25, index-out-of-range: 0.2}
- match: |
    {cudnn|cublas|cusparse|cusolver}_status_internal_error
    {cublas|cusparse|cusolver}_status_mapping_error
    cusolver internal error
  causes: {gpu-out-of-memory: 0.45, cuda-library-mismatch: 0.35, toolkit-too-old-for-gpu: 0.3, index-out-of-range: 0.15}
- match: cufft_internal_error
  causes: {toolkit-too-old-for-gpu: 0.6, gpu-out-of-memory: 0.3, cuda-library-mismatch: 0.25}
  fix: cuFFT before CUDA 11.8 fails on Ada GPUs such as the RTX 40 series. Install a build for CUDA 11.8 or later.
- match: |
    cusparse_status_{not_supported|insufficient_resources}
    {operation not supported|insufficient resources} when calling cusparse
  causes: {toolkit-too-old-for-gpu: 0.5, cuda-library-mismatch: 0.35, bad-input-data: 0.2}
  fix: cuSPARSE may be older than the GPU; take a build for a newer CUDA. Some releases also refuse 64-bit ids, so try 32-bit ones (in DGL, graph.int()).
- match: |
    {cublas|cusolver}_status_not_supported
    cublaslt ran into an error
  causes: {cuda-library-mismatch: 0.4, toolkit-too-old-for-gpu: 0.35, arch-not-built: 0.3, shape-error: 0.15}
- match: cublas_status_invalid_value
  causes: {cuda-library-mismatch: 0.5, shape-error: 0.4, toolkit-too-old-for-gpu: 0.15}
- match: |
    cudnn_status_{bad_param|invalid_value|not_supported}
    {cusparse|cusolver}_status_{invalid_value|matrix_type_not_supported|zero_pivot}
    cufft_invalid_size
  causes: {shape-error: 0.4, bad-input-data: 0.3, gpu-out-of-memory: 0.25, cuda-library-mismatch: 0.2}
- match: |
    unable to find a valid cudnn algorithm
    no algorithm worked
    failed to determine best cudnn convolution algorithm
  causes: {gpu-out-of-memory: 0.6, cuda-library-mismatch: 0.3, toolkit-too-old-for-gpu: 0.2}
- match: |
    unable to find an engine to execute this computation
    no {valid |}execution plans {built|support the graph}
  causes: {cuda-library-mismatch: 0.5, gpu-out-of-memory: 0.35, cuda-library-missing: 0.25}
- match: |
    cudaerrorinvalidvalue
    cuda_error_invalid_value
    {cuda error|cuda}: invalid argument
  causes: {toolkit-too-old-for-gpu: 0.4, shape-error: 0.3, arch-not-built: 0.25, cuda-library-mismatch: 0.15}
  but:
    - given: thcgeneral.cpp
      causes: {toolkit-too-old-for-gpu: 0.7, arch-not-built: 0.3, cuda-library-mismatch: 0.15}
      fix: Builds for CUDA 9 or older give this on Turing GPUs. Install one for CUDA 10 or later; cudnn.benchmark=False may avoid it meanwhile.
- match: |
    invalid configuration argument
    cudaerrorinvalidconfiguration
  causes: {shape-error: 0.45, bad-input-data: 0.25}
  fix: A kernel was launched for an empty or a very large tensor. Check the batch for a dimension of 0, or make it smaller.
- match: |
    illegal memory access
    unspecified launch failure
    misaligned address
    cudaerror{illegaladdress|launchfailure}
    cuda_error_{illegal_address|launch_failed}
  causes: {index-out-of-range: 0.4, device-mismatch: 0.25, gpu-out-of-memory: 0.2, cuda-library-mismatch: 0.15, toolkit-too-old-for-gpu: 0.12, gpu-fault: 0.1}
- match: |
    an illegal instruction was encountered
    cudaerrorillegalinstruction
    cuda_error_illegal_instruction
  causes: {toolkit-too-old-for-gpu: 0.4, arch-not-built: 0.35, gpu-fault: 0.2}
- match: |
    uncorrectable {ecc|nvlink} error
    cudaerroreccuncorrectable
    cuda_error_ecc_uncorrectable
    nvrm: xid (*): {48|63|64|74|94|95},
  causes: {gpu-fault: 0.9}
- match: |
    ncclsystemerror
    unhandled system error
  causes: {shared-memory: 0.45, communication-failure: 0.4, gpu-not-visible: 0.1}
- match: |
    ncclunhandledcudaerror
    unhandled cuda error
  causes: {gpu-out-of-memory: 0.35, driver-too-old: 0.3, cuda-library-mismatch: 0.28, arch-not-built: 0.2}
- match: |
    watchdog caught collective operation timeout
    ncclremoteerror
    nccl warn *{no socket interface found|connection refused|connection closed|connection reset}
    the {server|client} socket has {failed to listen|timed out}
    gloo*connection {closed|reset} by peer
  causes: {communication-failure: 0.5}
- match: duplicate gpu detected
  causes: {device-mismatch: 0.6, gpu-not-visible: 0.5}
  fix: Two ranks share one GPU. Call torch.cuda.set_device(local_rank) in each, and start no more ranks than there are GPUs.
