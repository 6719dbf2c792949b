# The built-in workloads. Every implementation whose `uses` a stack satisfies is run, one process per variant.
# `gpu_only` lists the variants that the CPU reference run skips, and `cpu_variants` those that only it runs.
# `libraries` are the CUDA libraries that a workload calls on a GPU, not those that its framework merely loads.
gcn-spmm:
  summary: A graph convolutional network on DGL's update_all(u_mul_e, sum)
  libraries: [cublas, cusparse]
  implementations:
    - file: gcn_spmm_dgl.py
      uses: [dgl, torch]
      variants: [scalar-int32, scalar-int64, vector-int32, vector-int64]
      gpu_only: []

gcn-pyg:
  summary: The same graph convolutional network on PyG's message passing
  libraries: [cublas]
  implementations:
    - file: gcn_pyg.py
      uses: [torch-geometric, torch]
      variants: [scalar, vector]
      gpu_only: []

edge-loader:
  summary: Link prediction on a heterograph, sampled by DGL's edge loader in worker processes
  libraries: [cublas, cusparse]
  implementations:
    - file: edge_loader_dgl.py
      uses: [dgl, torch]
      variants: [workers]
      gpu_only: []

rscnn:
  summary: The RS-CNN point cloud classifier, with cudnn.benchmark off and on
  libraries: [cublas, cudnn]
  implementations:
    - file: rscnn_torch.py
      uses: [torch]
      variants: [benchmark-off, benchmark-on]
      gpu_only: [benchmark-on]

bidaf:
  summary: The BiDAF question answering model, on the plain LSTM and on cuDNN's
  libraries: [cublas, cudnn]
  implementations:
    - file: bidaf_torch.py
      uses: [torch]
      variants: [plain-lstm, cudnn-lstm]
      gpu_only: [cudnn-lstm]
    - file: bidaf_tf1.py
      uses: ["tensorflow<2"]
      variants: [plain-lstm, cudnn-lstm]
      gpu_only: [cudnn-lstm]
    - file: bidaf_tf2.py
      uses: ["tensorflow>=2"]
      variants: [plain-lstm, cudnn-lstm]
      gpu_only: [cudnn-lstm]

cuda-libs:
  summary: One checked call into each CUDA library, reported library by library
  libraries: [cublas, cudnn, cufft, cusolver, cusparse, nvrtc, ptxas]
  implementations:
    - file: cuda_libs_torch.py
      uses: [torch]
      variants: [cublas, cudnn, cufft, cusparse]
      gpu_only: [cublas, cudnn, cufft, cusparse]
      cpu_variants: [all]
    - file: cuda_libs_torch.py
      uses: ["torch>=1.8"]
      variants: [cusolver, nvrtc]
      gpu_only: [cusolver, nvrtc]
    - file: cuda_libs_tensorflow.py
      uses: ["tensorflow>=1.13"]
      variants: [cublas, cudnn, cufft, cusolver]
      gpu_only: [cublas, cudnn, cufft, cusolver]
      cpu_variants: [all]
    - file: cuda_libs_tensorflow.py
      uses: ["tensorflow>=1.15"]
      variants: [cusparse]
      gpu_only: [cusparse]
    - file: cuda_libs_tensorflow.py
      uses: ["tensorflow>=2.4"]
      variants: [ptxas]
      gpu_only: [ptxas]
    - file: cuda_libs_jax.py
      uses: ["jax>=0.4.13"]
      variants: [cublas, cudnn, cufft, cusparse, cusolver, ptxas]
      gpu_only: [cublas, cudnn, cufft, cusparse, cusolver, ptxas]
      cpu_variants: [all]
    - file: cuda_libs_cupy.py
      uses: [cupy]
      variants: [cublas, cufft, cusparse, cusolver, nvrtc]
      gpu_only: [cublas, cufft, cusparse, cusolver, nvrtc]
