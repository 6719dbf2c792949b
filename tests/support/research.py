"""Six public research repositories, each reduced to the kinds of line that make it hard to import."""

REPOSITORIES = {
    "relation-shape-cnn": {
        "README.md": r"""
            ### Requirement
            - Ubuntu 14.04
            - Python 3
            - Pytorch 0.3.\*/0.4.\*
            - CMake > 2.8
            - CUDA 8.0 + cuDNN 5.1
            """,
        "CMakeLists.txt": "cuda_compile(objects utils/csrc/sampling.cu)\n",
        "utils/csrc/sampling.cu": "",
        "train_cls.py": "import os, yaml\nimport torch.nn as nn\nfrom torchvision import transforms\nimport utils\n",
        "data/loader.py": "import h5py\nimport numpy as np\n",
    },
    "smrc-toolkit": {
        "README.md": "It needs Python 3.\n",
        "setup.py": """
            from setuptools import setup
            setup(name="sogou_mrc", install_requires=[
                "tensorflow-gpu==1.12", "numpy", "tensorflow-hub", "tqdm", "spacy", "jieba", "stanfordnlp"])
            """,
        "sogou_mrc/model.py": "import tensorflow as tf\n",
    },
    "benchmarking-gnns": {
        "environment_gpu.yml": """
            name: benchmark_gnn
            channels: [pytorch, dglteam, conda-forge, fragcolor, anaconda, defaults]
            dependencies:
            - cudatoolkit=10.2
            - cudnn=7.6.5
            - python=3.7.4
            - pytorch=1.6.0
            - pillow==6.1
            - dgl-cuda10.2=0.6.1
            - tensorboard=1.14.0
            - absl-py
            - pip:
              - tensorflow-gpu==2.1.0
              - tensorboard==2.1.1
              - ogb==1.2.2
            """,
        "environment_cpu.yml": "dependencies: [pytorch=1.6.0, dgl=0.6.1]\n",
    },
    "rfdiffusion": {
        "env/SE3nv.yml": """
            channels: [defaults, pytorch, dglteam, nvidia]
            dependencies:
              - python=3.9
              - pytorch=1.9
              - cudatoolkit=11.1
              - dgl-cuda11.1
              - pip:
                - hydra-core
            """,
        "docker/Dockerfile": r"""
            FROM nvcr.io/nvidia/cuda:11.6.2-cudnn8-runtime-ubuntu20.04
            COPY . /app/RFdiffusion/
            RUN apt-get -q update && DEBIAN_FRONTEND=noninteractive apt-get install -y git python3.9 \
              && pip install -q --no-cache-dir \
              dgl==1.0.2+cu116 -f https://data.dgl.ai/wheels/cu116/repo.html \
              torch==1.12.1+cu116 --extra-index-url https://download.pytorch.org/whl/cu116 \
              git+https://github.com/NVIDIA/dllogger#egg=dllogger \
              /app/RFdiffusion/env/SE3Transformer \
              && pip install /app/RFdiffusion --no-deps
            ENV DGLBACKEND="pytorch"
            """,
        "env/SE3Transformer/setup.py": "setup(name='se3-transformer')\n",
        "setup.py": "setup(name='rfdiffusion', install_requires=['torch', 'se3-transformer'])\n",
    },
    "bevformer": {
        "docs/install.md": """
            ```shell
            conda create -n open-mmlab python=3.8 -y
            pip install torch==1.9.1+cu111 torchvision==0.10.1+cu111 -f https://download.pytorch.org/whl/torch_stable.html
            conda install -c omgarcia gcc-6 # optional
            pip install mmcv-full==1.4.0
            #  pip install mmcv-full==1.4.0 -f https://download.openmmlab.com/mmcv/dist/cu111/torch1.9.0/index.html
            pip install mmdet==2.14.0
            git clone https://github.com/open-mmlab/mmdetection3d.git
            cd mmdetection3d
            git checkout v0.17.1
            python setup.py install
            pip install einops numpy==1.19.5 numba==0.48.0 setuptools==59.5.0
            python -m pip install 'git+https://github.com/facebookresearch/detectron2.git'
            ```
            """,
    },
    "motion-diffusion-model": {
        "environment.yml": """
            name: mdm
            channels: [pytorch, conda-forge, defaults]
            dependencies:
              - _libgcc_mutex=0.1=main
              - cudatoolkit=11.0.221=h6bb024c_0
              - dataclasses=0.8=pyhc8e2a94_3
              - lcms2=2.12=h3be6417_0
              - matplotlib-base=3.1.3=py37hef1b27d_0
              - mkl_fft=1.3.1=py37hd3c417c_0
              - numpy=1.21.5=py37h6c91a56_3
              - numpy-base=1.21.5=py37ha15fc14_3
              - python=3.7.13=h12debd9_0
              - python_abi=3.7=2_cp37m
              - pytorch=1.7.1=py3.7_cuda11.0.221_cudnn8.0.5_0
              - torchvision=0.8.2=py37_cu110
              - pip:
                - chumpy==0.70
                - ftfy==6.1.1
            prefix: /home/author/anaconda3/envs/mdm
            """,
    },
}
