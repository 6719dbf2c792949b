from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    packages=["pointops"],
    ext_modules=[CUDAExtension("pointops._C", ["csrc/operators.cpp", "csrc/kernels.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
