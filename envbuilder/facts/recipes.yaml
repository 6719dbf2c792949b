# Where each framework's builds come from, and what it needs without declaring it.
# docs/recipes.md describes the fields. Sources: the projects' install guides (pytorch.org previous
# versions, tensorflow.org tested builds, dgl.ai, PyG, JAX and CuPy) and the packages' own metadata.

vendors:
  pytorch: https://download.pytorch.org/whl
  dgl: https://data.dgl.ai/wheels
  pyg: https://data.pyg.org/whl
  jax: https://storage.googleapis.com/jax-releases

recipes:
  torch:
    aliases: [pytorch]
    parts: [libtorch]
    embeds: [cublas, cudnn, cufft, curand, cusolver, cusparse]
    compiles_with:
      # The releases in between fall back to the newest architecture that CUDA 11.7 knows.
      - {kind: nvrtc, when: "<1.13.1", purpose: &jiterator uses it for TorchScript and some operations such as prod()}
      - {kind: nvrtc, when: ">=2.1", purpose: *jiterator}
      - {kind: triton, purpose: uses it for torch.compile, dropped: works}  # never offered on those GPUs
    offers:
      - source: pypi
        name: torch
        cuda_by_release:
          "<1.2": "9.0"
          "<1.3": "10.0"
          "<1.5": "10.1"
          "<1.13": "10.2"
          "<2.1": "11.7"
          "<2.5": "12.1"
          "<2.7": "12.4"
          "<2.8": "12.6"
          "<2.11": "12.8"
          "<2.12": "13.0"
      - {source: vendor, vendor: pytorch, page: torch/, name: torch}
      - {source: conda-forge, name: pytorch}
    needs:
      - {add: numpy, reason: torch exchanges arrays with NumPy but does not declare it}
      - {when: "<2.3", limit: "numpy<2", otherwise: at-risk, cause: numpy-abi, reason: torch before 2.3 was built against NumPy 1}
      - when: "<2.3"
        limit: "setuptools<70"
        reason: torch.utils.cpp_extension imports pkg_resources.packaging, which setuptools 70 dropped

  torchvision:
    host: torch
    version_follows_host: true
    offers:
      - {source: pypi, name: torchvision, cuda: [host], with_host_source: true}
      - {source: vendor, vendor: pytorch, page: torchvision/, name: torchvision, with_host_source: true}
      - {source: conda-forge, name: torchvision}

  torchaudio:
    host: torch
    version_follows_host: true
    offers:
      - {source: pypi, name: torchaudio, cuda: [host], with_host_source: true}
      - {source: vendor, vendor: pytorch, page: torchaudio/, name: torchaudio, with_host_source: true}
      - {source: conda-forge, name: torchaudio}

  dgl:
    host: torch
    offers:
      - {source: pypi, name: dgl, cuda: [none]}
      - source: pypi
        name: dgl-cu{cu}
        cuda: ["9.0", "9.2", "10.0", "10.1", "10.2", "11.0", "11.1"]
        libraries: &dgl-libraries [cudart, cublas, cusparse, curand]
      - source: vendor
        vendor: dgl
        page: torch-{host_minor}/cu{cu}/repo.html
        name: dgl
        links_to_host: true
        libraries: *dgl-libraries
      - source: vendor
        vendor: dgl
        page: cu{cu}/repo.html
        name: dgl
        links_to_host: true
        libraries: *dgl-libraries
      - source: vendor
        vendor: dgl
        page: repo.html
        name: dgl-cu{cu}
        cuda: ["10.1", "10.2", "11.0", "11.1", "11.3", "11.6"]
        libraries: *dgl-libraries
      - {source: conda-forge, name: dgl}
    needs:
      - {add: torch, otherwise: fails, reason: DGL runs on torch but does not declare it}
      - {when: ">=1.0", add: packaging, otherwise: fails, reason: DGL imports it without declaring it}
      - {when: ">=1.1", limit: "torch>=1.12", otherwise: fails, cause: extension-abi-mismatch, reason: DGL 1.1 refuses older torch}
      - {when: "<1.0", limit: "numpy<2", reason: DGL before 1.0 was written for NumPy 1}
      - {when: "<0.6", limit: "numpy<1.24", otherwise: at-risk, cause: numpy-abi, reason: DGL before 0.6 uses aliases that NumPy 1.24 removed}
      - when: "==2.0.*"
        limit: "torch>=2.0,<=2.1.2"
        otherwise: fails
        cause: extension-abi-mismatch
        reason: &graphbolt DGL's GraphBolt library is built for single torch releases
      - {when: "==2.1.*", limit: "torch>=2.0,<=2.2.1", otherwise: fails, cause: extension-abi-mismatch, reason: *graphbolt}
      - {when: "==2.2.*", limit: "torch>=2.1,<=2.3.0", otherwise: fails, cause: extension-abi-mismatch, reason: *graphbolt}
      - {when: "==2.3.*", limit: "torch>=2.1,<=2.3.1", otherwise: fails, cause: extension-abi-mismatch, reason: *graphbolt}
      - {when: "==2.4.*", limit: "torch>=2.1,<=2.4.0", otherwise: fails, cause: extension-abi-mismatch, reason: *graphbolt}
      - {when: ">=2.0,<2.4", limit: "torchdata<=0.7.1", otherwise: fails, reason: later torchdata drops the datapipes that DGL imports}
      - {when: ">=2.0,<2.4", limit: "numpy<2", reason: DGL before 2.4 was built against NumPy 1}
      - {when: ">=2.0", add: setuptools, otherwise: fails, reason: DGL imports it without declaring it}
      - {when: ">=2.0", add: pandas, otherwise: fails, reason: GraphBolt imports it without declaring it}
      - {when: ">=2.0", add: pyyaml, otherwise: fails, reason: GraphBolt imports it without declaring it}
      - {when: ">=2.0", add: pydantic, otherwise: fails, reason: GraphBolt imports it without declaring it}

  torch-geometric:
    aliases: [pyg, pytorch-geometric]
    host: torch
    plugins: [torch-scatter, torch-sparse, pyg-lib]
    offers:
      - {source: pypi, name: torch-geometric, cuda: [host]}
      - {source: conda-forge, name: pytorch_geometric, cuda: [host]}
    needs:
      - {add: torch, otherwise: fails, reason: PyG runs on torch but does not declare it}
      - {when: ">=2.3", limit: "torch>=1.12", reason: &pyg-torch this PyG release dropped older torch}
      - {when: ">=2.7", limit: "torch>=2.6", reason: *pyg-torch}

  torch-scatter:
    host: torch
    offers:
      - &pyg-page
        source: vendor
        vendor: pyg
        page: torch-{host_minor}.0%2Bcu{cu}.html
        name: torch-scatter
        links_to_host: true
      - {source: conda-forge, name: pytorch_scatter}
    needs: &needs-torch
      - {add: torch, otherwise: fails, reason: it extends torch but does not declare it}

  torch-sparse:
    host: torch
    offers:
      - {like: *pyg-page, name: torch-sparse}
      - {source: conda-forge, name: pytorch_sparse}
    needs: *needs-torch

  torch-cluster:
    host: torch
    offers:
      - {like: *pyg-page, name: torch-cluster}
      - {source: conda-forge, name: pytorch_cluster}
    needs: *needs-torch

  pyg-lib:
    host: torch
    offers:
      - {like: *pyg-page, name: pyg-lib}
    needs: *needs-torch

  tensorflow:
    aliases: [tf]
    parts: [tensorflow-base, libtensorflow*]
    opens: [cudart, cublas, cufft, cusolver, cusparse, cudnn]
    compiles_with:
      - {kind: ptxas, purpose: uses it for XLA, same_generation: at-risk, next_generation: at-risk}
    offers:
      - {source: pypi, name: tensorflow, when: "<2.1", cuda: [none]}
      - &tensorflow-with-system-cuda
        source: pypi
        name: tensorflow
        when: ">=2.1,<2.15.0.post1"
        cuda_by_release: &tensorflow-cuda
          "<1.5": "8.0"
          "<1.13": "9.0"
          "<2.1": "10.0"
          "<2.4": "10.1"
          "<2.5": "11.0"
          "<2.12": "11.2"
          "<2.15": "11.8"
          "<2.16": "12.2"
          "<2.18": "12.3"
          "<2.23": "12.5"
        cudnn_by_release: {"<2.4": "7", "<2.5": "8.0", "<2.12": "8.1", "<2.16": "8"}
        libraries: [cudart, cublas, cufft, curand, cusolver, cusparse, cudnn, nvcc]
      - {source: pypi, name: tensorflow, when: ">=2.15.0.post1", extra: and-cuda, cuda_by_release: *tensorflow-cuda}
      - {like: *tensorflow-with-system-cuda, name: tensorflow-gpu, when: "<2.12"}
      - {source: pypi, name: tensorflow-cpu, cuda: [none]}
      - {source: conda-forge, name: tensorflow}
    needs:
      - {when: "<2.9", limit: "protobuf<3.21", otherwise: fails, reason: later protobuf refuses this release's generated code}
      - {when: "<2.5", limit: "numpy<1.20", otherwise: at-risk, cause: numpy-abi, reason: NumPy 1.20 cannot convert this release's symbolic tensors}
      - {when: ">=2.5,<2.8", limit: "numpy<1.24", otherwise: at-risk, cause: numpy-abi, reason: this release uses aliases that NumPy 1.24 removed}
      - {when: ">=2.8,<2.18", limit: "numpy<2", otherwise: fails, cause: numpy-abi, reason: TensorFlow before 2.18 was built against NumPy 1}
      - {when: ">=2.18,<2.23", limit: "numpy<2.6", otherwise: fails, reason: this release fails on import with NumPy 2.6}
      - when: ">=2.18,<2.23"
        limit: "nvidia-cudnn-cu12<9.11"
        reason: &old-gpus later cuDNN drops Maxwell, Pascal and Volta GPUs
      - {when: "<2.4", limit: "h5py<3", reason: h5py 3 breaks loading Keras models in this release}
      - {when: "==2.6.*", limit: "keras<2.7", otherwise: fails, reason: Keras 2.7 clashes with TensorFlow 2.6 on import}

  jax:
    parts: [jaxlib, jax-cuda*]
    opens: [cudart, cublas, cufft, cusolver, cusparse, cudnn]
    compiles_with:
      - {kind: ptxas, always: true, purpose: compiles every kernel with it}
    offers:
      - {source: pypi, name: jax, cuda: [none]}
      - {source: pypi, name: jax, when: ">=0.4.25", extra: cuda12, cuda: ["12"]}
      - {source: pypi, name: jax, when: ">=0.7.2", extra: cuda13, cuda: ["13"]}
      - source: vendor
        vendor: jax
        page: jax_cuda_releases.html
        name: jaxlib
        front: jax
        libraries: [cudart, cublas, cufft, cusolver, cusparse, cupti, cudnn, nvcc]
        cudnn_by_release: {"<0.4.29": "8", "<1": "9"}
      - {source: conda-forge, name: jaxlib, front: jax}
    needs:
      - {when: "<0.4.26", limit: "numpy<2", otherwise: fails, cause: numpy-abi, reason: JAX before 0.4.26 was built against NumPy 1}
      - {when: ">=0.4.29,<0.13", limit: "nvidia-cudnn-cu12<9.11", reason: *old-gpus}
      - {when: "<0.4.24", limit: "scipy<1.13", otherwise: fails, reason: this release imports names that SciPy 1.13 removed}

  cupy:
    parts: [cupy-core]
    opens: [nvrtc]
    compiles_with:
      - {kind: nvrtc, always: true, when: "<11", purpose: &every-kernel compiles every kernel with it}
      - {kind: nvrtc, always: true, when: ">=11", purpose: *every-kernel, same_generation: works}
    offers:
      - source: pypi
        name: cupy-cuda{cu}x
        cuda: ["12", "13"]
        libraries: &cupy-libraries [cudart, cublas, cufft, curand, cusolver, cusparse, nvrtc, headers]
      - {source: pypi, name: cupy-cuda11x, cuda: ["11"], oldest_cuda: "11.2", libraries: *cupy-libraries}
      - source: pypi
        name: cupy-cuda{cu}
        cuda: ["9.0", "9.2", "10.0", "10.1", "10.2", "11.0", "11.1", "11.2", "11.3", "11.4", "11.5", "11.6", "11.7"]
        libraries: *cupy-libraries
      - {source: conda-forge, name: cupy}
    needs:
      - {when: "<13.2", limit: "numpy<2", otherwise: fails, cause: numpy-abi, reason: CuPy before 13.2 was built against NumPy 1}
