# What the names in projects' files mean on PyPI. Names are in PyPI's normalized form, and * is a wildcard.
# Sources: the packages' own metadata, and the recipes of conda-forge and of the pytorch, pyg and dglteam channels.

# conda's name, where PyPI's differs. cuda.yaml has those that a lock can also contain.
conda:
  brotli-python: brotli
  dask-core: dask
  ignite: pytorch-ignite
  keras-base: keras
  keras-gpu: keras
  opencv: opencv-python-headless
  py-opencv: opencv-python-headless
  py-xgboost: xgboost
  py-xgboost-gpu: xgboost
  pyg: torch-geometric
  pyqt: pyqt5
  pytables: tables
  python-blosc: blosc
  python-duckdb: duckdb
  python-fastjsonschema: fastjsonschema
  python-graphviz: graphviz
  python-kaleido: kaleido
  python-libarchive-c: libarchive-c
  python-lmdb: lmdb
  python-xxhash: xxhash
  pytorch-cpu: torch
  pytorch-gpu: torch
  pytorch-spline-conv: torch-spline-conv
  seaborn-base: seaborn
  tensorflow-base: tensorflow
  torchvision-cpu: torchvision
# PyPI's releases of these have an extra component: conda's 4.5.5 is 4.5.5.64.
longer_versions: [opencv-python-headless]
# Python packages that PyPI lacks, or has only in another form.
conda_forge_only: [faiss, faiss-gpu, openmm, pdbfixer, pytorch3d, openbabel, graph-tool, gdal, pymol-open-source]

# Names that are often given to pip by mistake, and that install nothing or another package.
mistaken:
  cv2: opencv-python-headless
  pil: pillow
  pytorch: torch
  skimage: scikit-image
  sklearn: scikit-learn
  yaml: pyyaml

# conda packages whose version is the CUDA version.
toolkits: [cudatoolkit, cudatoolkit-dev, cuda, cuda-version, cuda-toolkit, cuda-runtime, cuda-cudart, cuda-nvcc]

# Packages that are skipped in every kind of file, by reason.
skipped:
  only for Windows or macOS: [appnope, appscript, pypiwin32, pyobjc*, pyreadline, pyreadline3, python-app, pywin32,
    pywinpty, win-inet-pton, win32-setctime, wincertstore, windows-curses, winpty, m2-*, m2w64-*, msys2-*, ucrt, vc,
    vc14-runtime, vs20*, icc-rt, tensorflow-intel, tensorflow-macos, tensorflow-metal]
  part of Anaconda or of the system's Python: [anaconda, anaconda-*, conda, conda-*, libmambapy, mamba, menuinst,
    navigator-updater, clyent, mkl-fft, mkl-random, mkl-service, pip, pkg-resources, apturl, command-not-found,
    cloud-init, dbus-python, distro-info, language-selector, python-apt, systemd-python, ubuntu-*, ufw,
    unattended-upgrades]
  the stack provides its own CUDA libraries: [cudnn, nccl, cupti]

# conda packages that are not Python's, for files with no build strings to show it.
system: ["-*", "lib*", "*-mutex", "*-linux-64", "xorg-*", "xcb-*", "aws-c-*", "aws-*-cpp", "azure-*-cpp", "font-*",
  "fonts-*", "cuda-*", "gcc*", "gxx*", "gfortran*", "gst*", "*-compiler", "nsight-*", "qt", "qt-*", "qt6-*", "r-*",
  "mysql-common", "mysql-libs", abseil-cpp, alsa-lib, aom, arrow-cpp, attr, aws-checksums, binutils, blas, blas-devel,
  blosc, boost, boost-cpp, brotli-bin, bzip2, c-ares, c-blosc2, ca-certificates, cairo, ccache, cfitsio, charls, clang,
  compilers, cpython, cub, curl, cusparselt, cutensor, cyrus-sasl, dav1d, dbus, double-conversion, eigen, expat, ffmpeg,
  fftw, fmt, fontconfig, freeglut, freetype, fribidi, gdk-pixbuf, gds-tools, geos, gettext, gflags, giflib, git, git-lfs,
  glew, glib, glib-tools, glog, gmp, gnutls, graphite2, graphviz, grpc-cpp, harfbuzz, hdf4, hdf5, icu, intel-openmp,
  jasper, jbig, jpeg, jxrlib, keyutils, krb5, lame, lcms2, lerc, llvm-openmp, lz4-c, lzo, magma, magma-*, make, metis,
  mkl, mkl-devel, mkl-include, mpc, mpfr, mpg123, mpi, mpich, mysql, ncurses, nettle, ninja-base, nodejs, nomkl, nspr,
  nss, numpy-base, nvidiacub, ocl-icd, openblas, openh264, openjpeg, openmpi, openssl, orc, p11-kit, pandoc, pango, pcre,
  pcre2, perl, pixman, pkg-config, proj, pthread-stubs, pybind11-abi, python-abi, rdma-core, re2, readline, rhash, s2n,
  sleef, snappy, sox, sqlite, svt-av1, tbb, tbb-devel, tk, torchtriton, tzdata, unzip, wget, x264, x265, xz, yaml,
  yaml-cpp, zeromq, zfp, zlib, zlib-ng, zstd]
not_system: [libarchive-c, libcst, libpysal, librosa, libsass, libtmux, cuda-python, cuda-bindings]

# Tools in development requirement files that the tests do not need.
development_tools: [black, build, bump*, codecov, "flake8*", furo, interrogate, ipdb, isort, "jupyter*", "mkdocs*", mypy,
  "myst-*", notebook, nox, pre-commit, pycodestyle, pydocstyle, pylint, pyright, ruff, "*sphinx*", tox, twine,
  "types-*", yapf]

# The apt packages that Python packages load as they run, under Debian's present names.
apt: {ffmpeg: ffmpeg, graphviz: graphviz, libegl1: libegl1, libgl1: libgl1, libgl1-mesa-glx: libgl1, libgomp1: libgomp1,
  libglib2.0-0: libglib2.0-0, libosmesa6: libosmesa6, libsm6: libsm6, libsndfile1: libsndfile1, libxext6: libxext6,
  libxrender1: libxrender1, sox: sox}

# The variables that configure a framework. Any other may be a secret, or a path of another machine.
variables: [DGLBACKEND, KERAS_BACKEND, MPLBACKEND, MUJOCO_GL, PYOPENGL_PLATFORM, CUBLAS_WORKSPACE_CONFIG,
  PYTORCH_CUDA_ALLOC_CONF, TF_FORCE_GPU_ALLOW_GROWTH, TF_USE_LEGACY_KERAS, XLA_PYTHON_CLIENT_PREALLOCATE]

# Only these imports become requirements: any other name could be anyone's package on PyPI.
imported_as_named: [accelerate, addict, albumentations, click, cupy, datasets, dgl, diffusers, dill, easydict, einops,
  expecttest, fire, flax, ftfy, h5py, hypothesis, imageio, jax, jieba, jinja2, joblib, keras, librosa, lightning, lmdb,
  loguru, lxml, matplotlib, msgpack, networkx, nltk, numba, numpy, ogb, omegaconf, optax, packaging, pandas, parameterized,
  plotly, plyfile, psutil, pybind11, pydantic, pytest, pytorch_lightning, regex, requests, rich, safetensors, scipy, seaborn,
  sentencepiece, six, soundfile, spacy, sympy, tabulate, tensorboard, tensorboardX, tensorflow, tensorflow_hub, termcolor,
  timm, tokenizers, torch, torch_cluster, torch_geometric, torch_scatter, torch_sparse, torchaudio, torchmetrics,
  torchvision, tqdm, transformers, trimesh, typing_extensions, wandb, yacs]
imported_as: {absl: absl-py, Bio: biopython, bs4: beautifulsoup4, cv2: opencv-python-headless, Cython: cython,
  dateutil: python-dateutil, hydra: hydra-core, PIL: pillow, skimage: scikit-image, sklearn: scikit-learn, yaml: pyyaml}
