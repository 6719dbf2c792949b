# Installers, compilers and the system's own libraries.
# Sources: the messages of pip, uv, Poetry, conda, mamba, the loader, GCC, nvcc, MSVC and Triton.
- match: |
    could not find a version that satisfies the requirement
    no matching distribution found for
    resolutionimpossible
    because these package versions have conflicting dependencies
    is not a supported wheel on this platform
    requires a different python
    no solution found when resolving
    requirements are unsatisfiable
    doesn t have a source distribution or wheel for the current platform
    has no wheels with a matching
    {version solving failed|unable to find installation candidates for}
    {packagesnotfounderror|resolvepackagenotfound|unsatisfiableerror}
    could not solve for environment specs
    encountered problems while solving
    the following packages are {not available from current channels|incompatible}
    specifications were found to be incompatible
    nothing provides * needed by
    cannot install on python version
  causes: {unresolvable: 0.88}

- match: |
    {glibcxx|cxxabi|gcc|gomp}_#@ not found
    undefined symbol: _z{st|nst|nkst|tvnst|ttnst}
  causes: {system-library: 0.95}
  fix: The C++ runtime that loads is older than the binary needs. Install a newer libstdc++ (in conda, libstdcxx-ng), and check that no older copy comes first.
- match: glibc_#@ not found
  causes: {system-library: 0.95}
  fix: The system's glibc is older than this binary needs. Run in a newer base image, or take an older wheel or build from source.
- match: |
    unsupported {gnu|clang|microsoft visual studio} version
    gcc versions later than # are not supported
    current installed version of * is {greater|less} than the {maximum|minimum} required version by cuda
    you re trying to build pytorch with a too old version of gcc
    parameter packs not expanded with
    c++17 or later compatible compiler is required
    unrecognized command{-| }line option -std=c++
  causes: {system-library: 0.9}
  fix: Use a host compiler that this CUDA and framework support, and name it in CC and CXX (for nvcc, -ccbin).
- match: |
    failed to find c compiler
    no working c++ compiler found
    microsoft visual c++ * is required
    cannot find compiler cl.exe
    compiler: cl is not found
    {gcc|g++|c++|^cc}{:|} {command not found|not found|failed: no such file|no such file or directory}
    no such file or directory: {gcc|g++|c++|cc}
    {cannot execute|error trying to exec} cc1plus
    command [ {which|where} , {c++|cl} ] returned non-zero
    no cmake_{c|cxx}_compiler could be found
    {python|crypt|stdio|stdlib}.h: no such file
  causes: {system-library: 0.82, dependency-missing: 0.5}
  fix: Install a C and C++ compiler and Python's headers (build-essential and python3-dev; on Windows, the Visual C++ Build Tools).
- match: |
    nvcc{.exe|} failed with exit {status|code}
    ninja: build stopped: subcommand failed
    error compiling objects for extension
  causes: {system-library: 0.22, cuda-library-mismatch: 0.2, api-removed: 0.15}
  fix: The compiler's own error is further up in the log. Check that the host compiler is one that this CUDA supports.
- match: |
    lib{gl|egl|glib|gthread|sm|xext|xrender|x11|xcb|glu|osmesa|gomp|omp|iomp5|stdc++|ssl|crypto|ffi|python|mpi|numa|ibverbs|sndfile|sox|jpeg|png|tiff|openblas|mkl|aio|z|tinfo|crypt|gfortran}{.|-|_|#}@: cannot open shared object
    cannot allocate memory in static tls block
    cannot enable executable stack as shared object requires
    version {openssl|libffi|zlib}_@ not {found|defined}
    error loading *{fbgemm|c10|asmjit|shm}.dll
    {msvcp|vcruntime}140@.dll
    microsoft visual c++ redistributable is not installed
    omp: error * initializing lib*already initialized
    mkl_threading_layer=intel is incompatible with
    no module named {_ctypes|_bz2|_lzma|_sqlite3|_ssl|_tkinter}
    sndfile library not found
  causes: {system-library: 0.86}
- match: |
    cannot open shared object file
    error while loading shared libraries
  causes: {system-library: 0.55, cuda-library-missing: 0.2, dependency-missing: 0.2}
- match: |
    dll load failed
    winerror {126|1114}
    could not find module *.dll
  causes: {cuda-library-missing: 0.45, system-library: 0.42, extension-abi-mismatch: 0.3}
- match: |
    illegal instruction{$| (core dumped)|: 4}
    {killed by |signal # (|died with <signals.}sigill
    compiled to use @ instructions, but these aren t available
    built using avx instructions, which your cpu
  causes: {cpu-unsupported: 0.74, system-library: 0.2}
- match: |
    segmentation fault
    sigsegv
    {exit code|exit status|exitcode|exited with code}{:|} {139|-11|-1073741819}~
    windows fatal exception: access violation
  causes: {native-crash: 0.35, extension-abi-mismatch: 0.3, cuda-library-mismatch: 0.2, system-library: 0.15}
- match: |
    killed by sig{abrt|fpe}
    aborted (core dumped)
    double free or corruption
    free(): invalid pointer
  causes: {native-crash: 0.2}
