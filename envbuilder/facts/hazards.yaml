# Failures that cannot be predicted from the binaries, from users' reports; none has been reproduced here.
# One applies on the compute capabilities in `arch`, to a `framework` or to a `library` that the workload
# calls, when that was built with a CUDA in `cuda`. `fails` is reserved for those that affect nearly every job.
# With `only_from_ptx`, a build that has machine code for the GPU is not affected.
- library: cudnn
  cuda: "<9.2"
  arch: "==7.5"
  verdict: at-risk
  detail: With CUDA 9.0 on Turing, convolutions can raise error 11; cudnn.benchmark=False avoids it.
  source: https://github.com/csjunxu/Noisy-As-Clean-TIP2020/issues/1
- library: cublas
  cuda: "<9.2"
  arch: "==7.5"
  verdict: at-risk
  detail: With CUDA 9.0 on Turing, batched matrix products fail in cuBLAS.
  source: https://github.com/pytorch/pytorch/issues/16034
- library: cublas
  cuda: "<10.1"
  arch: ">=8.0"
  verdict: fails
  detail: cuBLAS up to CUDA 10.0 fails to launch its matrix products on Ampere and later GPUs.
  source: https://github.com/tensorflow/tensorflow/issues/44832
- library: cudnn
  cuda: "<11"
  arch: ">=8.0"
  verdict: at-risk
  detail: cuDNN 7 is older than Ampere, and can give wrong results or NaN there without an error.
  source: https://github.com/matterport/Mask_RCNN/issues/355
- library: cufft
  cuda: ">=11.6,<11.8"
  arch: "==8.9"
  verdict: at-risk
  detail: cuFFT of CUDA 11.6 and 11.7 raises CUFFT_INTERNAL_ERROR on Ada GPUs.
  source: https://github.com/pytorch/pytorch/issues/88038
- framework: dgl
  library: cusparse
  cuda: ">=11,<11.2"
  arch: ">=8.9"
  verdict: at-risk
  detail: The cuSPARSE of CUDA 11.0 and 11.1 is older than this GPU, and DGL's update_all is reported to give its error 10 there.
  source: https://github.com/dmlc/dgl/issues/6476
- framework: torch==1.8.0
  library: cublas
  cuda: "==10.2"
  arch: "==7.5"
  verdict: fails
  cause: arch-not-built
  detail: The cuBLAS and cuDNN linked into torch 1.8.0 do not start on Turing; 1.8.1 fixes this.
  source: https://github.com/pytorch/pytorch/issues/53336
- framework: tensorflow==2.3.*
  arch: ">=8.0"
  verdict: fails
  cause: arch-not-built
  detail: TensorFlow 2.3 stops at start-up on Ampere and later GPUs, on its one kernel without PTX.
  source: https://github.com/tensorflow/tensorflow/issues/43701
- framework: tensorflow>=2.16
  arch: ">=10.0"
  only_from_ptx: true
  verdict: fails
  cause: arch-not-built
  detail: The driver rejects the PTX of TensorFlow's generated kernels on Blackwell (CUDA_ERROR_INVALID_PTX).
  source: https://github.com/tensorflow/tensorflow/issues/89272
