# Python packages that are incompatible with each other.
# Sources: the messages of Python, the loader, torch and its extensions, DGL, PyG, TensorFlow, Keras, JAX, NumPy,
# SciPy, Numba, protobuf, setuptools and the Hugging Face libraries.
- match: |
    undefined symbol: _z@{3c10|2at|5torch|6caffe2|10tensorflow|3tsl|4absl|8pybind11|3dgl}
    undefined symbol: {thp|thc|_thc}
    symbol not found{:| in flat namespace} __z@{3c10|2at|5torch|10tensorflow}
    couldn t load custom c++ ops
    xformers can t load c++/cuda extensions
    xformers was built for
    {mmcv|mmcv-full}==@ is used but incompatible
    jaxlib {is |}version*{incompatible with|but this version of jax requires}
    jax_cuda@plugin*{not compatible|incompatible} with
    {mismatched|incompatible} pjrt plugin
    pjrt_@ size: expected
  causes: {extension-abi-mismatch: 0.93, cuda-library-mismatch: 0.12}
- match: |
    operator torch{vision|audio}::@ does not exist
    no such operator torch{vision|audio}::
    partially initialized module torchvision has no attribute extension
    could not load libtorchcodec
  causes: {extension-abi-mismatch: 0.93}
  fix: Each torchvision or torchaudio requires one torch release. Reinstall them together, in one command and from one index.
- match: |
    cannot {find|load} dgl c++ {sparse|graphbolt} library
    cannot load graphbolt c++ library
  causes: {extension-abi-mismatch: 0.88}
  fix: DGL ships this library only for the torch releases that existed at the time (DGL 2.1.0, up to torch 2.2.1). Install one of those, or a newer DGL.
- match: |
    lib{torch|c10|caffe2|tensorflow_framework}@: cannot open shared object
  causes: {extension-abi-mismatch: 0.76, cpu-only-build: 0.4, cuda-library-missing: 0.25}
- match: |
    no such operator @::
    operator @::@ does not exist
    _opnamespace @ object has no attribute
    no module named {mmcv._ext|@._c}~
    cannot import name _c~
    name _c is not defined
    operator wasn t built - see python -m xformers.info
    dll load failed while importing {_c|_ext|flash_attn@|@_cuda}:
    winerror 127
    {could not find module|could not load this library:}*{torch_sparse|torch_scatter|torch_cluster|libpyg|libtorchaudio|libtorchtext}
    is registered twice
    generic_type: type * {is already registered|referenced unknown base type}
  causes: {extension-abi-mismatch: 0.66, cpu-only-build: 0.25, dependency-missing: 0.25}
- match: |
    undefined symbol
    the specified procedure could not be found
  causes: {extension-abi-mismatch: 0.5, system-library: 0.3, cuda-library-mismatch: 0.25}
- match: "undefined symbol: ijit_"
  causes: {dependency-too-new: 0.95}
  fix: MKL 2024.1 dropped this symbol. Install "mkl<2024.1".

- match: |
    compiled using numpy 1.x cannot be run in
    _array_api not found
    numpy.{core|_core}.{multiarray|umath|_multiarray_umath} failed to import
    numpy.{dtype|ndarray|ufunc} {size changed|has the wrong size}*{expected|recompiling}
    module compiled against {api|abi} version
    failed to initialize numpy
    error: numpy is not available
    no module named numpy.{_core|exceptions}
    numba needs numpy
    unable to convert function return value to a python type*() -> handle
  causes: {numpy-abi: 0.93}
  but:
    - given: "failed to initialize numpy: no module named numpy~ {(|$}"
      causes: {dependency-missing: 0.8}
      fix: This torch does not depend on NumPy. Add numpy to the requirements.
- match: |
    was removed in {the |}numpy 2
    numpy has no attribute {float_|complex_|unicode_|string_|nan|inf|infty|product|cumproduct|alltrue|bool8|round_|trapz|in1d|visibledeprecationwarning|complexwarning}
    unable to avoid copy while creating an array as requested
  causes: {numpy-abi: 0.94}
  fix: NumPy 2 removed this. Install "numpy<2", or upgrade the package that uses it.
- match: |
    numpy has no attribute {object|bool|int|float|str|complex|long|unicode|typedict|asscalar}
    np.@ was a deprecated alias for the builtin
  causes: {numpy-abi: 0.9, dependency-too-new: 0.4, api-removed: 0.3}
  fix: NumPy 1.24 removed these aliases. Install "numpy<1.24", or use Python's own types.
- match: |
    cannot convert a symbolic {tf.|}tensor (*) to a numpy array
  causes: {numpy-abi: 0.7, dependency-too-new: 0.4, bad-input-data: 0.25}
  fix: TensorFlow before 2.6 needs "numpy<1.20". Otherwise the code passes a graph tensor to NumPy.
- match: |
    could not infer dtype of numpy.{float|int|uint|bool}
    expected np.ndarray (got numpy.ndarray)
    module numpy@ has no attribute
    cannot import name @ from numpy
    no module named numpy.
    a numpy version * is required for this version of scipy
  causes: {numpy-abi: 0.7, dependency-too-new: 0.25, bad-input-data: 0.1}

- match: no module named pkg_resources
  causes: {dependency-missing: 0.92, dependency-too-new: 0.3}
  fix: Install "setuptools<81"; new environments lack setuptools, and its newest releases lack pkg_resources.
- match: no module named {distutils|imp|cgi|audioop|imghdr}~
  causes: {dependency-missing: 0.85, api-removed: 0.3}
  fix: Python 3.12 and 3.13 dropped this module. Use Python 3.11, or upgrade the package that imports it; setuptools supplies distutils.
- match: |
    ninja is required to load c++ extensions
    requires {either |the |}{pyg-lib|torch-sparse|torch-scatter|torch-cluster|torch-spline-conv}
    requires the @ {library|package} but it was not found
    {requires|needs} {the |}{latest version of |}{accelerate|bitsandbytes|sentencepiece|protobuf}
    the package flash_attn seems to be not installed
    you need to have @ installed
    missing optional dependency
    requires the following packages that were not found
    cannot find a working triton installation
    {cmake|ninja|swig|git|make|rustc|cargo}: {command |}not found
    no such file or directory: {cmake|ninja|swig|git|ffmpeg}
    {cmake must be installed|can t find rust compiler|invalid command bdist_wheel}
    no package metadata was found for
    distribution was not found and is required
  causes: {dependency-missing: 0.72, extension-abi-mismatch: 0.1, system-library: 0.1}
- match: no module named
  causes: {dependency-missing: 0.62, api-removed: 0.12, dependency-too-new: 0.1}
  but:
    - given: |
        {getting requirements to build|pip-build-env|build_wheel}
      causes: {dependency-missing: 0.8}
      fix: The package's build imports something that it does not declare. Install its build requirements first, then build with --no-build-isolation.
- match: |
    importerror: *{please install|is not installed|pip install}
  causes: {dependency-missing: 0.5}

- match: |
    descriptors cannot {not |}be created directly
    messagefactory object has no attribute getprototype
    downgrade the protobuf package
  causes: {dependency-too-new: 0.95}
  fix: Install "protobuf<3.21" for TensorFlow before 2.12 and code of that age, or "protobuf<6" for GetPrototype.
- match: |
    cannot import name @ from {pkg_resources|setuptools}
    module {distutils|setuptools}@ has no attribute
    canonicalize_version() got an unexpected keyword
    no module named setuptools.
  causes: {dependency-too-new: 0.92}
  fix: Install an older setuptools, "setuptools<70" (59.5.0 for distutils.version), or upgrade the package that needs it.
- match: cannot import name @ from huggingface_hub
  causes: {dependency-too-new: 0.9}
  fix: Match huggingface_hub to the package that imports it (cached_download needs "huggingface_hub<0.26"), or upgrade both.
- match: |
    no module named torchdata.{datapipes|dataloader2}
    cannot import name dill_available
  causes: {dependency-too-new: 0.92}
  fix: Install the torchdata of your torch's date, such as 0.7.1 for torch 2.2; release 0.10 dropped datapipes.
- match: |
    keras 3, but this is not yet supported
    no module named {keras|tensorflow.keras|tensorflow.python.keras}.{engine|src.engine|layers.|utils.|legacy|saving.|wrappers|__internal__}
    {is not supported in|not supported by|incompatible with} keras 3
    keras 3 only supports
    a kerastensor cannot be used as input to a tensorflow function
    only instances of keras.layer can be added
    keras._tf_keras.@ has no attribute
  causes: {api-removed: 0.78, dependency-too-new: 0.7}
  fix: The code was written for an older Keras. Use TensorFlow 2.15 or older, or install tf-keras and set TF_USE_LEGACY_KERAS=1.
  but:
    - given: site-packages/{transformers|tensorflow_addons|tensorflow_probability|tensorflow_hub}
      causes: {dependency-too-new: 0.8, api-removed: 0.6}
- match: |
    no module named torchvision.transforms.functional_tensor
  causes: {api-removed: 0.8, dependency-too-new: 0.7}
  fix: torchvision 0.17 removed this module. Import from torchvision.transforms.functional, or install "torchvision<0.17".
- match: |
    cannot import name @ from {transformers|diffusers|accelerate|peft|datasets|tokenizers|timm|pydantic|markupsafe|jinja2|werkzeug|itsdangerous|scipy|sklearn|pil|google.protobuf|typing_extensions|packaging|urllib3|torchmetrics|pytorch_lightning|matplotlib|pandas|click|ml_dtypes|triton}
    module {pil|scipy|ml_dtypes|google.protobuf|cv2|pyarrow|huggingface_hub|matplotlib|networkx|pandas|sklearn|httpcore|packaging|pydantic|lib|importlib_metadata|triton}{.@|} has no attribute
    no module named {transformers|diffusers|huggingface_hub|pytorch_lightning|timm|scipy|sklearn|mmcv|pydantic|triton|moviepy|langchain}.
    basesettings has been moved to the pydantic-settings
    is required for a normal functioning of this module, but found
    detected {incompatible|mismatched} protobuf gencode/runtime
    urllib3 v2@ only supports openssl
    str object has no attribute decode
    unexpected keyword argument {proxies|use_auth_token|serialized_options}
    freetypefont object has no attribute getsize
    load() missing 1 required positional argument: loader
  causes: {dependency-too-new: 0.74, api-removed: 0.4}

- match: |
    no module named tensorflow.{contrib|examples}
    module tensorflow@ has no attribute {contrib|session|placeholder|configproto|get_variable|variable_scope|set_random_seed|reset_default_graph|get_default_graph|global_variables_initializer|gfile|app|flags|logging|graphdef|random_normal|truncated_normal|adamoptimizer}
    is not compatible with eager execution
  causes: {api-removed: 0.93}
  fix: This is TensorFlow 1 code. Use TensorFlow 1.15 on Python 3.7, or port it through tf.compat.v1, which has no tf.contrib.
- match: |
    {thc/thc@|th/th|thcgeneral|thcatomics}.{h|cuh}: no such file
    {at_check|thcudacheck|thcstate|thcceildiv|thcudamalloc} {is undefined|was not declared|does not name|has not been declared}
    torch.utils.ffi is deprecated
    legacy autograd function with non-static forward method
    invalid index of a 0-dim tensor
    no module named torch._six
  causes: {api-removed: 0.92}
  fix: This code is for an older torch (ffi was removed in 1.0, THC in 1.11, torch._six in 2.0). Pin that release, or port the code.
- match: |
    module {torch|tensorflow|keras|jax|jaxlib|dgl|flax|cupy|numba|mmcv|collections|inspect|pkgutil}@ has no attribute
    cannot import name @ from {torch|tensorflow|keras|jax|dgl|flax|cupy|numba|mmcv|collections}
    no module named {torch|torchvision|torchtext|torchaudio|torch_geometric|tensorflow|keras|jax|jaxlib|dgl|numba}.
    {was|were|has been|have been|is now} removed {in|from|since} {jax|torch|pytorch|tensorflow|keras|version|v#|#}
    this function was deprecated since version * and is now removed
    {is deprecated and|has been deprecated and} {removed|no longer}
    weights only load failed
    namespace {at|c10|torch}@ has no member
    is not a member of {at|c10|torch}
    cannot convert *deprecatedtypeproperties
    no suitable conversion function from *deprecatedtypeproperties
    {keyword |}argument{(s)|} not recognized: *lr
  causes: {api-removed: 0.73, dependency-too-new: 0.35}
- match: |
    cannot import name
    attributeerror: module @ has no attribute
  causes: {dependency-too-new: 0.42, api-removed: 0.38}
- match: |
    got an unexpected keyword argument
    object has no attribute _
  causes: {api-removed: 0.3, dependency-too-new: 0.28}
