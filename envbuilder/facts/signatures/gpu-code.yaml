# Code that is incompatible with the GPU or the driver.
# Sources: the messages of the CUDA runtime and driver, nvcc, ptxas, NVRTC, Triton, torch, TensorFlow, JAX, CuPy,
# Numba, flash-attn, xformers, vLLM and the NVIDIA container toolkit.
- match: |
    no kernel image is available
    cudaerrornokernelimagefordevice
    cuda_error_no_binary_for_gpu
    fatal: kernel * is for sm#*but was built for sm#
    has no device code compatible with cuda arch
    not compiled {for|with support for} {this gpu|your gpu|sm_#|compute capability}
    no kernel found for {this|the} {gpu|architecture}
  causes: {arch-not-built: 0.95, toolkit-too-old-for-gpu: 0.2, cuda-library-mismatch: 0.1}
- match: |
    with cuda capability sm_@ is not compatible with the current pytorch
    the current pytorch install supports cuda capabilities
    pytorch no longer supports this gpu because it is too old
    {minimum|maximum} cuda capability supported by this {library|version}
    which is of {cuda|compute} capability**{minimum|too old|supported by|was built}
    ignoring visible gpu device*compute capability
    has cuda compute capability*lower than the minimum supported
  causes: {arch-not-built: 0.92, toolkit-too-old-for-gpu: 0.15}
- match: |
    requires cuda_version >= #**compiled with cuda_version
  level: warning
  causes: {arch-not-built: 0.85, toolkit-too-old-for-gpu: 0.8}
  fix: This torch predates the GPU, so the driver compiles all its kernels at start-up, which can exhaust memory. Install a build for a newer CUDA.
- match: |
    flashattention only supports {ampere|turing}
    {only supports|only supported on|requires} {gpus|devices|a gpu|device} {with|of} {cuda |}{compute |}capability
    too old to be supported by the triton
    your gpu has capability*{too old|too new}
    expected is_sm#*to be true
    feature * requires .target sm_# or higher
    is not supported for the current gpu. minimum capability
    {cudnn|cublas|cusparse|cusolver}_status_{not_supported_|}arch_mismatch
  causes: {arch-not-built: 0.8, toolkit-too-old-for-gpu: 0.3}
  fix: This kernel does not support this generation of GPU. Choose another implementation (attention, precision or backend), or a release that covers the GPU.
- match: |
    invalid device function
    cudaerrorinvaliddevicefunction
  causes: {arch-not-built: 0.7, cuda-library-mismatch: 0.4, toolkit-too-old-for-gpu: 0.2}
- match: |
    invalid device symbol
    named symbol not found
    cudaerror{invalidsymbol|symbolnotfound}
  causes: {arch-not-built: 0.5, driver-too-old: 0.35, cuda-library-mismatch: 0.3}
- match: |
    device kernel image is invalid
    cudaerrorinvalidkernelimage
    cuda_error_invalid_{image|source}
  causes: {arch-not-built: 0.55, driver-too-old: 0.5, toolkit-too-old-for-gpu: 0.3}
  but:
    - given: triton
      causes: {driver-too-old: 0.7, arch-not-built: 0.3, cuda-library-mismatch: 0.2}
      fix: Triton's own ptxas is newer than the driver. Update the driver, or point TRITON_PTXAS_PATH at an older ptxas.
- match: |
    a ptx jit compilation failed
    cudaerror{invalidptx|jitcompilationdisabled}
    cuda_error_invalid_ptx
    ptx jit compilation was disabled
  causes: {arch-not-built: 0.55, toolkit-too-old-for-gpu: 0.4, driver-too-old: 0.35}

- match: |
    unsupported gpu architecture {compute|sm}_{1|2|3|5}{0|1|2|3|5|7}~
    value {sm|compute}_{2|3}{0|1|5|7} is not defined for option
  causes: {api-removed: 0.96, cuda-library-mismatch: 0.4, toolkit-too-old-for-gpu: 0.2}
  fix: This CUDA has dropped that old architecture. Remove it from the build's -gencode flags or TORCH_CUDA_ARCH_LIST.
- match: |
    unsupported gpu architecture
    value {sm|compute}_@ is not defined for option
    unknown cuda arch (*) or gpu not supported
    unsupported cuda architecture
  causes: {toolkit-too-old-for-gpu: 0.95}
  fix: Use an nvcc or ptxas that supports this GPU (for Triton, a newer release or TRITON_PTXAS_PATH). Or build PTX for an older one, as with TORCH_CUDA_ARCH_LIST=8.0+PTX.
- match: |
    invalid value for {--|-|}gpu-architecture
    nvrtc_error_invalid_option
  causes: {toolkit-too-old-for-gpu: 0.95}
  fix: The framework's NVRTC does not support this GPU. Install its build for a newer CUDA; PYTORCH_JIT=0 avoids TorchScript's use of it meanwhile.
- match: |
    sm_@ is not a recognized processor
    ptxas {does not support|too old}
    ptx .version * does not support .target
    unsupported .target
    unknown compute capability*defaulting to
    sm version specified by .target is higher than default
    -arch=compute_@ is an unsupported option
    gpu compute capability * is not supported
    cannot select: intrinsic %llvm.nvvm
    computecapability not supported
    sm # requires cuda >=
    cuda * or {higher|later|newer} is required for compute capability
    detected * gpu, which is not yet supported in this version of the container
  causes: {toolkit-too-old-for-gpu: 0.85, arch-not-built: 0.25}

- match: |
    nvidia driver on your system is too old
    cudaerrorcallrequiresnewerdriver
    api call is not supported in the installed cuda driver
    cudnn_status_not_supported_incompatible_cuda_driver
    this container was built for nvidia driver release
    {minimum required|requires} {nvidia |cuda |}driver {version|release}
    {nvidia|cuda} driver {version |}is {too old|outdated|older than}
    installed cuda driver is older than
    undefined symbol: cu{tensormap|getprocaddress|launchkernelex|devicegetuuid|modulegetloadingmode|library|multicast}
    undefined symbol: nvml
    nvmlerror_functionnotfound
  causes: {driver-too-old: 0.96}
- match: |
    ptx was compiled with an unsupported toolchain
    cudaerrorunsupportedptxversion
    cuda_error_unsupported_ptx_version
    unsupported .version*current version is
  causes: {driver-too-old: 0.92, cuda-library-mismatch: 0.15}
  fix: The PTX comes from a newer CUDA than the driver supports. Update the driver, or build with an older toolkit or with machine code for this GPU.
- match: |
    unsatisfied condition: {cuda|driver}
    please update your driver to a newer version
  causes: {driver-too-old: 0.96}
  fix: Update the host's driver, or use an image whose CUDA is no newer than the one that nvidia-smi shows.
# The runtime gives this status for an absent driver too.
- match: |
    driver version is insufficient
    cudaerrorinsufficientdriver
    cuda_error_insufficient_driver
  causes: {driver-too-old: 0.72, gpu-not-visible: 0.45}
  but:
    - given: |
        {cudaruntimeerror|dglerror}**driver version is insufficient
        libcuda.so@: cannot open
        nvidia driver was not detected
        kernel driver does not appear to be running
        nvidia-smi: {command |}not found
      causes: {gpu-not-visible: 0.65, driver-too-old: 0.6}
- match: |
    forward compatibility was attempted on non supported hw
    cudaerrorcompatnotsupportedondevice
    cuda_error_compat_not_supported_on_device
  causes: {driver-too-old: 0.8, gpu-not-visible: 0.55, cuda-library-mismatch: 0.3}
  fix: The image's cuda-compat driver works only on data-centre GPUs. Update the host's driver or remove cuda-compat; after a driver update, reboot.
