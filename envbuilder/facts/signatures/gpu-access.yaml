# Jobs that require a GPU and cannot access one.
# Sources: the messages of the CUDA runtime and driver, NVML, Docker, Podman, the NVIDIA container toolkit, Slurm,
# Kubernetes, torch, Lightning, TensorFlow, JAX, DGL, PyG, Numba, ONNX Runtime, mmcv, bitsandbytes and pytest.
- match: |
    found no nvidia driver
    {libcuda|libnvidia-ml}.so@: cannot open shared object file
    nvidia driver was not detected
    nvidia-smi has failed because it couldn t communicate
    cuda driver {library cannot be found|can t be loaded}
    nvmlerror_{librarynotfound|drivernotloaded}
    nvml shared library not found
    nvml error: driver not loaded
    {could not find module|failed to load|can t load|cannot load} nvcuda.dll
  causes: {gpu-not-visible: 0.92, cuda-library-missing: 0.15}
  fix: No NVIDIA driver is loaded here. Install it on the host; a container also needs --gpus all (Apptainer, --nv).
- match: |
    no cuda gpus are available
    no cuda-capable device is detected
    cudaerrornodevice
    cuda_error_no_device
    no visible gpu devices
    no devices were found
    is not visible (cuda_visible_devices
  causes: {gpu-not-visible: 0.74, driver-too-old: 0.12, cpu-only-build: 0.1}
- match: |
    driver/library version mismatch
    nvmlerror_librmversionmismatch
    kernel version * does not match dso version
    nvrm: api mismatch
    unsupported display driver / cuda driver combination
    cudaerrorsystemdrivermismatch
    cuda_error_system_driver_mismatch
  causes: {gpu-not-visible: 0.93, cuda-library-mismatch: 0.25, driver-too-old: 0.2}
  fix: The driver's kernel module and its libraries differ, usually after an update. Reboot; in a container, remove cuda-compat from the library path.
- match: |
    could not select device driver*{gpu|nvidia}
    unknown {or invalid runtime name|runtime specified}{:|} nvidia
    unresolvable cdi devices
    failed to discover gpu vendor from cdi
    nvidia-container-{runtime|runtime-hook|toolkit|cli}*{executable file not found|no such file or directory}
    nvidia-container-cli: {initialization|device|detection|mount|ldcache} error
  causes: {gpu-not-visible: 0.9}
  fix: Check nvidia-smi on the host. Then install the NVIDIA Container Toolkit, run `nvidia-ctk runtime configure --runtime=docker` and restart Docker.
- match: |
    {failed to fulfil mount request|error mounting|crun: cannot stat|crun: error stat ing file}*{nvidia|libcuda|libnv}*no such file or directory
    failed to stat cdi host device
  causes: {gpu-not-visible: 0.92}
  fix: The CDI spec is stale, as after a driver update. Run `sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`.
- match: |
    failed to initialize nvml
    gpu access blocked by the operating system
    wsl environment detected but no adapters were found
    unable to determine the device handle for gpu
    has fallen off the bus
    could not find any nv files on this host
    insufficient nvidia.com/gpu
    invalid generic resource (gres) specification
    could not insert nvidia
  causes: {gpu-not-visible: 0.85}
- match: |
    system not yet initialized
    cudaerrorsystemnotready
    cuda_error_system_not_ready
  causes: {gpu-not-visible: 0.88}
  fix: On a machine with NVSwitch, start nvidia-fabricmanager in the driver's own version.
- match: |
    cuda driver is a stub library
    cudaerrorstublibrary
    cuda_error_stub_library
  causes: {gpu-not-visible: 0.85, cuda-library-mismatch: 0.4}
  fix: Remove CUDA's stubs directory from LD_LIBRARY_PATH, so that the real driver loads.
- match: |
    invalid device ordinal
    cudaerrorinvaliddevice
    cuda_error_invalid_device
    invalid device id
    device >= 0 && device < num_gpus
    but torch.cuda.device_count() is
    you requested gpu**but your machine only has
  causes: {gpu-not-visible: 0.65, device-mismatch: 0.3}
  fix: The job names a GPU that it cannot see. Devices count from 0 within CUDA_VISIBLE_DEVICES; start no more ranks than there are GPUs.
- match: |
    busy or unavailable
    cudaerrordevicesunavailable
    cuda_error_device_unavailable
  causes: {gpu-not-visible: 0.65, gpu-out-of-memory: 0.35}
  fix: Another process may hold the GPU in exclusive mode; nvidia-smi shows the processes and the compute mode.
- match: |
    cuda unknown error
    cuda driver initialization failed
    unexpected error from cudagetdevicecount
    call to cuinit results in
    cudasupporterror
  causes: {gpu-not-visible: 0.68, driver-too-old: 0.25}
  fix: Check nvidia-smi, and set CUDA_VISIBLE_DEVICES before the import. After a suspend or a driver update, reload nvidia_uvm or reboot.
- match: |
    {cuda error|cuda failure #|cuda runtime error (#) |cuda}: unknown error
    cudaerrorunknown
    cuda_error_unknown
  causes: {gpu-not-visible: 0.5, gpu-fault: 0.2, gpu-out-of-memory: 0.15, driver-too-old: 0.15}
- match: |
    {cuda error|cuda runtime error (#) |cuda}: initialization error
    cudaerrorinitializationerror
    cuda_error_not_initialized
  causes: {gpu-not-visible: 0.45, cuda-after-fork: 0.4, driver-too-old: 0.15}
  but:
    - given: dataloader worker
      causes: {cuda-after-fork: 0.7, device-mismatch: 0.2, gpu-not-visible: 0.1}
- match: cannot re-initialize cuda in forked subprocess
  causes: {cuda-after-fork: 0.95}
- match: |
    attempting to deserialize object on a cuda device but torch.cuda.is_available() is false
  causes: {gpu-not-visible: 0.7, cpu-only-build: 0.4, device-mismatch: 0.3, driver-too-old: 0.1}
  fix: The checkpoint was saved on a GPU and none is visible. Give the job one, or pass map_location="cpu" to torch.load.
# Checks that only say that there is no GPU, and not why.
- match: |
    assert @cuda.{is_available|device_count}()**assertionerror
    where {false|0} = *{is_available|device_count}
    assert *{list_physical_devices(|is_gpu_available|gpu_device_name|jax.devices(|default_backend()}**assertionerror
    where [] = *list_physical_devices
    torch is not able to use gpu
    no supported gpu backend found
    {cuda|gpu}accelerator can not run on your system
    processgroupnccl is only supported with gpus
    unknown backend{:|} {gpu|cuda}
    {unable to initialize|could not initialize} backend {cuda|gpu}
    backend {cuda|gpu} {failed to initialize|is not in the list of known backends}
    {cannot|could not} {assign a device|satisfy explicit device specification}**{available devices are|no devices matching|no supported devices}
    could not satisfy device specification *device:gpu
    device:gpu:# unknown device
    invalid device: *gpu
    {cuda|gpu|gpus|cuda device|cuda devices|gpu device} {is |are |}{not available|unavailable|not found|not detected}
    {no|cannot find a|could not find a|couldn t find a|can t find a} {cuda |nvidia |usable |available |}{gpu|gpus|cuda device|cuda devices|gpu devices|gpu device} {is |are |was |were |}{found|available|detected|visible|present}
    {error|exception|exit|failed}: *{requires|require|needs|need} {a |an |at least one |}{cuda|gpu|nvidia gpu}{$|.| to| device| support}
    {error|exception|exit|failed}: {a |}{cuda|gpu|cuda gpu|cuda device} {is |}required
    {error|exception|exit|failed}: no {cuda|gpu|gpus}{$|.|!}
    not enough gpu hardware devices available
    invalid cuda --device
    torch.cuda.is_available() should be true but is false
  causes: {gpu-not-visible: 0.66, cpu-only-build: 0.35, driver-too-old: 0.15, cuda-library-missing: 0.15}
- match: |
    assert @cuda.is_available()
    nvidia-smi: {command |}not found
    can t initialize nvml
  causes: {gpu-not-visible: 0.45}

- match: |
    torch not compiled with cuda enabled
    pytorch {was compiled without|is not linked with support for} cuda
    torch._c has no attribute _cuda_
    cannot initialize cuda without aten_cuda library
    type torch.cuda.@ not available
    distributed package doesn t have nccl built in
  causes: {cpu-only-build: 0.95}
  fix: This is torch's CPU build. Reinstall it from a CUDA index (`envbuilder suggest` names one); on a Mac, use the device mps or cpu.
- match: device api {cuda|gpu} is not enabled
  causes: {cpu-only-build: 0.96}
  fix: This is DGL's CPU build. Install the one for your torch and CUDA from DGL's own index; `envbuilder suggest` names it.
- match: |
    {not|wasn t|isn t} {compiled|built} with {cuda|gpu}
    {compiled|built} without {cuda|gpu}
    no cuda version supported
    implementation for device cuda@{:#|} not found
    cannot use gpu in cpu-only caffe
    compile with use_cuda=1
    {gpu|cuda} tree learner was not enabled in this build
    xgboost version not compiled with gpu
    the library is compiled without cuda
    you have installed cpu version paddle
    cudaexecutionprovider is not in available provider names
    jaxlib.xla_extension has no attribute gpuallocatorconfig
    libbitsandbytes_cpu.so: undefined symbol
    operator * does not support cuda device
    could not run torch{vision|audio|_scatter|_sparse|_cluster}::@ with arguments from the cuda backend
  causes: {cpu-only-build: 0.9}
  fix: Install this package's CUDA build, or rebuild it where nvcc is present (torch extensions take FORCE_CUDA=1).
- match: |
    could not run @::@ with arguments from the {cuda|sparsecuda} backend
    cannot create operator of type * on the device cuda
  causes: {cpu-only-build: 0.6, extension-abi-mismatch: 0.25, device-mismatch: 0.25}

- match: |
    no opkernel was registered to support op {cudnn|nccl}
    no registered cudnn@ opkernel for cpu
    could not find device for node: *cudnn
  causes: {gpu-only-op-on-cpu: 0.92, cpu-only-build: 0.3, gpu-not-visible: 0.2, cuda-library-missing: 0.1}
  fix: This op runs only on a GPU. Give the job one, with TensorFlow's GPU build, or replace CuDNNLSTM and CuDNNGRU with plain LSTM and GRU.
- match: |
    no opkernel was registered to support op**device= gpu
    {only supports|only support} {the |}nhwc
    {nchw|channels_first}*{not supported|only supported}*{cpu|gpu}
    flash attention # is not available on cpu
    flashattention@ has been toggled on*{cpu|cuda device}
    could not run @::@ with arguments from the cpu backend
    {not implemented|not supported|is not available} {on|for} {the |}cpu
    cpu {is |}not {supported|implemented}
    {only|just} {implemented|supported|available|works|runs} {on|for|with} {the |a |}{gpu|cuda}
    only supports {cuda|gpu}{$|.| tensors| device}
    no cpu implementation
    implementation for device cpu not found
    device=cpu (supported: *cuda
    only interpret mode is supported on cpu
    mlir translation rule for primitive * not found for platform cpu
    runs only with --device cuda
    no gpu found. a gpu is needed for quantization
    cuda is required but not available for bitsandbytes
    # active drivers ([]). there should only be one
  causes: {gpu-only-op-on-cpu: 0.85, gpu-not-visible: 0.2, cpu-only-build: 0.15, device-mismatch: 0.1}
- match: not implemented for half
  causes: {gpu-only-op-on-cpu: 0.78, bad-input-data: 0.2}
  fix: This torch has the half-precision operation only for GPUs. On a CPU, load the model in float32.
