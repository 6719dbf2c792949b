# The causes of failures. A signature may have a more specific fix than the one here.
arch-not-built:
  blame: environment
  meaning: The installed binaries have no code that this GPU can run.
  fix: Install a build that covers this GPU (`envbuilder suggest` finds one). Rebuild your own extensions with its compute capability in TORCH_CUDA_ARCH_LIST.
toolkit-too-old-for-gpu:
  blame: environment
  meaning: The CUDA compiler or libraries were released before this GPU.
  fix: Move to a build on a CUDA that supports this GPU (10.0 for Turing, 11.1 for RTX 30, 11.8 for Ada and Hopper, 12.8 for Blackwell); `envbuilder suggest` finds one.
driver-too-old:
  blame: environment
  meaning: The software needs a newer NVIDIA driver than this machine has.
  fix: Update the host's NVIDIA driver, or use a build for a CUDA no newer than the one that nvidia-smi shows.
gpu-not-visible:
  blame: environment
  meaning: The job requires a GPU and cannot access one.
  fix: Run nvidia-smi where the job runs. If it works, check CUDA_VISIBLE_DEVICES. If not, pass the GPU in (docker --gpus all, apptainer --nv, Slurm --gres=gpu:1) or repair the driver.
cpu-only-build:
  blame: environment
  meaning: A package was installed in its build without CUDA.
  fix: Replace it with its CUDA build; `envbuilder suggest` names one.
gpu-only-op-on-cpu:
  blame: environment
  meaning: An operation that only GPUs implement was run on a CPU.
  fix: Run on a GPU, or use the operation's portable counterpart.
cuda-library-missing:
  blame: environment
  meaning: A CUDA library or tool cannot be found.
  fix: Install the CUDA libraries in the version that the file's name gives and put their directory on LD_LIBRARY_PATH (PATH on Windows), or use a build for the CUDA that you have.
cuda-library-mismatch:
  blame: environment
  meaning: CUDA components of different versions are mixed.
  fix: Keep one provider of CUDA and cuDNN, in the version that the framework was built with. Try first with LD_LIBRARY_PATH unset.
extension-abi-mismatch:
  blame: environment
  meaning: A compiled extension is incompatible with the installed framework.
  fix: Install the extension's build for exactly this framework version and CUDA, or rebuild it with pip's --no-build-isolation --no-cache-dir.
numpy-abi:
  blame: environment
  meaning: A package expects another generation of NumPy.
  fix: Install "numpy<2" for packages from before mid-2024; otherwise reinstall the failing package against the NumPy that you have.
dependency-missing:
  blame: environment
  meaning: A module or a build tool is not installed.
  fix: Look in the failing project's requirements for what provides it, and check that this is the intended environment. A module's name need not be its package's.
dependency-too-new:
  blame: environment
  meaning: A newer release of a dependency broke the package that uses it.
  fix: Pin the dependency to a release as old as the package that uses it, or upgrade that package.
system-library:
  blame: environment
  meaning: A system library or the host compiler is absent or has the wrong version.
  fix: Install it with the system's package manager, or run in a base image that has it.
api-removed:
  blame: environment
  meaning: The code uses something that this version of the framework no longer has.
  fix: Pin the framework to the release that the code was written for, or port the call.
unresolvable:
  blame: environment
  meaning: No set of packages satisfies the request on this Python and platform.
  fix: Change what the message names. For a Python package, choose a Python that it has builds for, add the index that serves it, or loosen a pin; `envbuilder check` shows what exists.
gpu-out-of-memory:
  blame: resources
  meaning: The GPU's memory ran out.
  fix: Lower the batch size or the precision, and look in nvidia-smi for other processes that use memory.
host-out-of-memory:
  blame: resources
  meaning: The machine's or the container's main memory ran out.
  fix: Raise the memory limit (docker --memory, Slurm --mem), use fewer loader workers, or load less at once. dmesg confirms a kill for memory.
shared-memory:
  blame: resources
  meaning: /dev/shm is too small for the worker processes.
  fix: Enlarge it (docker --shm-size=8g or --ipc=host; in Kubernetes, a Memory emptyDir at /dev/shm), or set num_workers=0.
disk-full:
  blame: resources
  meaning: A volume or a quota is full.
  fix: Find it with df -h and df -i and free space, or move the output, TMPDIR and the caches to a larger volume.
device-mismatch:
  blame: code
  meaning: An operation got values that are on different devices.
  fix: Move the model, the inputs and any graph to one device with .to(device), and call .cpu() before passing a tensor to NumPy.
bad-input-data:
  blame: code
  meaning: The data's type or structure is not one that the model can take.
  fix: Print the failing value's type and dtype, and convert it to a regular numeric array of the type that the model expects.
shape-error:
  blame: code
  meaning: A tensor's shape is incompatible with the operation.
  fix: Print the shapes at the last frame in your own code, and make the layer's size or the input's agree.
index-out-of-range:
  blame: code
  meaning: A label or an index is outside its table.
  fix: Compare the smallest and largest label or id with the number of classes or rows. A run on the CPU names the exact line.
cuda-after-fork:
  blame: code
  meaning: A forked process used CUDA after its parent had initialized it.
  fix: Start workers with multiprocessing's spawn method, or keep CUDA out of the dataset and its workers.
wrong-result:
  blame: environment
  meaning: The framework raised no error but computed wrong numbers.
  fix: Do not train on this stack and device. Libraries older than the GPU are the usual reason; `envbuilder suggest` finds a newer build.
gpu-not-used:
  blame: environment
  meaning: The framework skipped the GPU or a CUDA library without an error.
  fix: Look at its start-up messages for a library that it could not load, and check that this is its CUDA build.
gpu-fault:
  blame: resources
  meaning: The GPU reported a hardware fault.
  fix: Look for Xid lines in dmesg, try another GPU, and tell the machine's administrator.
cpu-unsupported:
  blame: environment
  meaning: A binary uses instructions that this processor lacks.
  fix: Use a machine or a virtual CPU with AVX2, or a build for this processor. Emulation on ARM often lacks AVX.
communication-failure:
  blame: environment
  meaning: The processes of a distributed job lost their connection to each other.
  fix: Look first for an earlier error in another rank. Then run with NCCL_DEBUG=INFO, and check NCCL_SOCKET_IFNAME, MASTER_ADDR and the port.
native-crash:
  blame: environment
  meaning: Compiled code crashed the process.
  fix: Run with PYTHONFAULTHANDLER=1 to see which package crashed, and check that it was built for this framework and CUDA.
time-limit:
  blame: resources
  meaning: The job was stopped at its time limit.
  fix: Raise the limit. If it stalled at its first GPU call, the driver may be compiling PTX for a GPU newer than the build; `envbuilder check` tells.
# No log signature detects these; only a run of the matrix does.
compile-error:
  blame: code
  meaning: The compiler rejected a file of a source build.
  fix: Fix the line that it names. If other stacks build, the code uses what this framework or CUDA has changed.
build-failed:
  blame: code
  meaning: A source build failed outside the compiler.
  fix: A build has no network and no GPU, and only the stack's packages. Name its tools in `requires` or `apt`.
module-not-packaged:
  blame: code
  meaning: The project's own package, as it was built, lacks a module or a name.
  fix: Check the spelling. If the sources have it, add it to the packages that its setup.py or pyproject.toml lists. A file that git ignores is not built.
tests-skipped:
  blame: environment
  meaning: Every test was skipped, so nothing was tested.
  fix: See why they were skipped. On a GPU, that is mostly a CPU-only build or a package that cannot be imported.
stack-bypassed:
  blame: code
  meaning: The command imported a locked package from outside the stack, so it tested another version or copy.
  fix: List the command's requirements under `packages` in the spec, and run it with the stack's own Python, without pip install, tox or a virtual environment.
code-error:
  blame: code
  meaning: The command fails in the same way whatever the stack, and with no GPU.
  fix: Look at the command's own code and data first; it fails in every stack of the matrix.
stack-specific:
  blame: environment
  meaning: The same command passes in another stack.
  fix: Use a stack in which it passes, or compare the two stacks' packages in their lock.json.
