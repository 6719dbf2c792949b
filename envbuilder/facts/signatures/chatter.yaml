# Messages that successful jobs also print. docs/explain.md describes the format.
# Sources: the messages of TensorFlow, XLA, JAX, torch, torchvision, bitsandbytes, DeepSpeed, NCCL and pip.
- level: harmless
  match: |
    could not {load dynamic|dlopen} library {lib|}{nvinfer|nvonnxparser|cupti}*{cannot open shared object file|not found}
    {libnvinfer|libnvinfer_plugin}.so@: cannot open shared object file: no such file or directory; ld_library_path
    unable to register {cudnn|cufft|cublas} factory
    plan failed with a cudnnexception*cudnn_status_@~
    nccl info *{cannot open shared object file|no such file or directory|undefined symbol}
    {libnccl-net|libnccl-tuner|libnccl-profiler|libtpu}.so*cannot open shared object file
    unable to initialize backend {rocm|tpu|tpu_driver|interpreter|plugin}*$
    ran out of memory trying to allocate*the caller indicates that this is not a failure
    garbage collection: deallocate free memory regions*$
    cuda kernel errors might be asynchronously reported
    compile with torch_use_cuda_dsa to enable device-side assertions
    failed to load image python extension*$
    {a matching triton is not available|triton is not available}**no module named triton
    {warning|info}*no module named {triton|xformers|apex|flash_attn|deepspeed|tensorrt|amdsmi|vllm._version|vllm.commit_id}
    {oomkilled|oom_killed}{:|=} false
    failed to initialize numpy: no module named numpy~ {(|$}
    if you see an out of memory
    {avoid|prevent|reduce|in case of|if you run|if you get} {a|an|the|} {cuda|gpu|} out of memory
    /usr/bin/ld: cannot find -l{aio|cufile}
    libcufile.so: undefined reference*$
    libtinfo.so.#: no version information available

- level: startup
  match: |
    failed call to cuinit*{cuda_error_no_device: no cuda-capable device is detected|cuda_error_no_device$|cuda_error_no_device}
    failed call to cuinit*{cuda_error_unknown: unknown error|cuda_error_unknown|cuda_error_not_initialized}
  causes: {gpu-not-visible: 0.7}
- level: startup
  match: |
    could not {load dynamic|dlopen} library {libcuda.so|nvcuda.dll}*{cannot open shared object file|not found}
    failed call to cuinit*{unknown error (303)|unknown error (-1)|unknown error (34)}
    kernel driver does not appear to be running on this host
    no nvidia gpu device is present
  causes: {gpu-not-visible: 0.6}
  but:
    # A machine with no CUDA at all, or a job that went on to succeed.
    - given: |
        ignore above cudart dlerror
        could not find cuda drivers on your machine
        passed on cpu
        : exit status 0
      causes: {gpu-not-visible: 0.4}
- level: startup
  match: |
    could not find cuda drivers on your machine
    no gpu/tpu found, falling back to cpu
    no cuda runtime is found, using cuda_home
    user provided device_type of cuda, but cuda is not available
    {gradscaler|autocast}*{but cuda is not available|only affects cuda ops}
    pin_memory*no accelerator is found
    cuda {is |}not available{,|.| -|;|:} {using|falling back|running on|switching|defaulting|disabling|will use}
    no {gpu|gpus|cuda} {found|detected|available}{,|.| -|;|:} {using|falling back|running on|switching|defaulting|will use}
  causes: {gpu-not-visible: 0.3}
- level: startup
  match: |
    could not {load dynamic|dlopen} library {libcudart|cudart64}*{cannot open shared object file|not found}
  causes: {cuda-library-missing: 0.55}
  but:
    - given: ignore above cudart dlerror
      causes: {cuda-library-missing: 0.1}
- level: startup
  match: |
    could not {load dynamic|dlopen} library {lib|}{cublas|cudnn|cufft|curand|cusolver|cusparse}*{cannot open shared object file|not found}
    cannot dlopen some gpu libraries
  causes: {cuda-library-missing: 0.85}
  fix: TensorFlow skips the GPU when one library is absent. Install tensorflow[and-cuda] (2.14 and later), or the exact CUDA and cuDNN of this release.
  but:
    - given: |
        failed call to cuinit
        passed on cpu
      causes: {cuda-library-missing: 0.1}
- level: startup
  match: |
    an nvidia gpu may be present on this machine, but a cuda-enabled jaxlib is not installed
  causes: {cpu-only-build: 0.85}
  fix: Install JAX with its CUDA plug-in, as in "jax[cuda12]".
- level: startup
  match: |
    jax plugin configuration error**{cuda_error_no_device|unknown cuda error 303}
    cuda backend failed to initialize*{cuda_error_no_device|no visible gpu devices|unknown cuda error 303}
    {jax._src.xla_bridge|absl}:*unable to initialize backend {cuda|gpu}*$
    operation cuinit(0) failed: {cuda_error_no_device|unknown cuda error 303}
  causes: {gpu-not-visible: 0.55}
  but:
    - given: passed on cpu
      causes: {gpu-not-visible: 0.3}
- level: startup
  match: |
    was not built with cuda kernel binaries compatible with compute capability
  causes: {arch-not-built: 0.8, toolkit-too-old-for-gpu: 0.2}
- level: startup
  match: |
    the nvidia driver s cuda version is * which is older than the {ptxas|ptx compiler}
  causes: {driver-too-old: 0.4}
- level: startup
  match: |
    couldn t get ptxas version*$
    {failed to launch|couldn t invoke} ptxas**relying on driver to perform ptx compilation
    can t find libdevice directory
  causes: {cuda-library-missing: 0.45}
- level: startup
  match: "warning: using a target size*different to the input size"
  causes: {shape-error: 0.4}
- level: startup
  match: |
    the installed version of bitsandbytes was compiled without gpu support
  causes: {cpu-only-build: 0.7, gpu-not-visible: 0.3, cuda-library-missing: 0.3}
  fix: Upgrade bitsandbytes, and check that torch sees the GPU; it loads its CPU library when torch does not.
