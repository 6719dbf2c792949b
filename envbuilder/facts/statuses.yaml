# Statuses that programs print as bare numbers. A number is read as the signature that matches its name.
# Sources: driver_types.h, cuda.h, cublas_api.h, cusparse.h, cusolver_common.h, cufft.h, cudnn.h and cudnn_graph.h.
# CUDA 10.1 and cuDNN 9 renumbered their statuses. Both numberings share a table: those listed do not collide.
CUDA:
  match: |
    cuda {runtime |driver |}{error|failure|status}{ code|}{:|=|} {(|}#
    cuda{error|error_t|_error|result}{:|=|(} #
    cuda error at * code=#
    cuda@{(|}{)|} {returned|failed with}{ error| status|}{ code|}{:|} #
    cudagetdevicecount()*error #
    cuinit{(0)|} {returned|failed}{ with|}{ error|}{:|} #
    thcudacheck fail * error=#
    cuda kernel failed : #
  names:
    1: cudaErrorInvalidValue
    2: cudaErrorMemoryAllocation
    3: cudaErrorInitializationError
    4: cudaErrorLaunchFailure
    8: cudaErrorInvalidDeviceFunction
    9: cudaErrorInvalidConfiguration
    10: cudaErrorInvalidDevice
    11: cudaErrorInvalidValue
    13: cudaErrorInvalidSymbol
    30: cudaErrorUnknown
    34: cudaErrorStubLibrary
    35: cudaErrorInsufficientDriver
    36: cudaErrorCallRequiresNewerDriver
    38: cudaErrorNoDevice
    39: cudaErrorECCUncorrectable
    46: cudaErrorDevicesUnavailable
    47: cudaErrorInvalidKernelImage
    48: cudaErrorNoKernelImageForDevice
    59: cudaErrorAssert
    77: cudaErrorIllegalAddress
    78: cudaErrorInvalidPtx
    98: cudaErrorInvalidDeviceFunction
    100: cudaErrorNoDevice
    101: cudaErrorInvalidDevice
    200: cudaErrorInvalidKernelImage
    209: cudaErrorNoKernelImageForDevice
    214: cudaErrorECCUncorrectable
    218: cudaErrorInvalidPtx
    221: cudaErrorJitCompilerNotFound
    222: cudaErrorUnsupportedPtxVersion
    223: cudaErrorJitCompilationDisabled
    500: cudaErrorSymbolNotFound
    700: cudaErrorIllegalAddress
    710: cudaErrorAssert
    715: cudaErrorIllegalInstruction
    719: cudaErrorLaunchFailure
    802: cudaErrorSystemNotReady
    803: cudaErrorSystemDriverMismatch
    804: cudaErrorCompatNotSupportedOnDevice
    999: cudaErrorUnknown
cuBLAS:
  match: |
    cublas{ runtime| api|} {error|failure|status|failed with error|failed with status}{ code|}{:|=|} {(|}#
    cublas@{()|} {returned|failed with}{ error| status|}{ code|}{:|} #
  names:
    1: CUBLAS_STATUS_NOT_INITIALIZED
    3: CUBLAS_STATUS_ALLOC_FAILED
    7: CUBLAS_STATUS_INVALID_VALUE
    8: CUBLAS_STATUS_ARCH_MISMATCH
    11: CUBLAS_STATUS_MAPPING_ERROR
    13: CUBLAS_STATUS_EXECUTION_FAILED
    14: CUBLAS_STATUS_INTERNAL_ERROR
    15: CUBLAS_STATUS_NOT_SUPPORTED
cuSPARSE:
  match: |
    cusparse{ runtime| api|} {error|failure|status|failed with error|failed with status}{ code|}{:|=|} {(|}#
    cusparse@{()|} {returned|failed with}{ error| status|}{ code|}{:|} #
  names:
    1: CUSPARSE_STATUS_NOT_INITIALIZED
    2: CUSPARSE_STATUS_ALLOC_FAILED
    3: CUSPARSE_STATUS_INVALID_VALUE
    4: CUSPARSE_STATUS_ARCH_MISMATCH
    5: CUSPARSE_STATUS_MAPPING_ERROR
    6: CUSPARSE_STATUS_EXECUTION_FAILED
    7: CUSPARSE_STATUS_INTERNAL_ERROR
    8: CUSPARSE_STATUS_MATRIX_TYPE_NOT_SUPPORTED
    9: CUSPARSE_STATUS_ZERO_PIVOT
    10: CUSPARSE_STATUS_NOT_SUPPORTED
    11: CUSPARSE_STATUS_INSUFFICIENT_RESOURCES
cuSOLVER:
  match: |
    cusolver{ runtime| api|} {error|failure|status|failed with error|failed with status}{ code|}{:|=|} {(|}#
    cusolver@{()|} {returned|failed with}{ error| status|}{ code|}{:|} #
  names:
    1: CUSOLVER_STATUS_NOT_INITIALIZED
    2: CUSOLVER_STATUS_ALLOC_FAILED
    3: CUSOLVER_STATUS_INVALID_VALUE
    4: CUSOLVER_STATUS_ARCH_MISMATCH
    5: CUSOLVER_STATUS_MAPPING_ERROR
    6: CUSOLVER_STATUS_EXECUTION_FAILED
    7: CUSOLVER_STATUS_INTERNAL_ERROR
    9: CUSOLVER_STATUS_NOT_SUPPORTED
cuFFT:
  match: |
    cufft{ runtime| api|} {error|failure|status|failed with error|failed with status}{ code|}{:|=|} {(|}#
    cufft@{()|} {returned|failed with}{ error| status|}{ code|}{:|} #
  names:
    2: CUFFT_ALLOC_FAILED
    5: CUFFT_INTERNAL_ERROR
    6: CUFFT_EXEC_FAILED
    8: CUFFT_INVALID_SIZE
cuDNN:
  match: |
    cudnn{ runtime| api|} {error|failure|status|failed with error|failed with status}{ code|}{:|=|} {(|}#
    cudnn@{()|} {returned|failed with}{ error| status|}{ code|}{:|} #
  names:
    1: CUDNN_STATUS_NOT_INITIALIZED
    2: CUDNN_STATUS_ALLOC_FAILED
    3: CUDNN_STATUS_BAD_PARAM
    4: CUDNN_STATUS_INTERNAL_ERROR
    5: CUDNN_STATUS_INVALID_VALUE
    6: CUDNN_STATUS_ARCH_MISMATCH
    7: CUDNN_STATUS_MAPPING_ERROR
    8: CUDNN_STATUS_EXECUTION_FAILED
    9: CUDNN_STATUS_NOT_SUPPORTED
    14: CUDNN_STATUS_VERSION_MISMATCH
    1001: CUDNN_STATUS_NOT_INITIALIZED
    1002: CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH
    1008: CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED
    2000: CUDNN_STATUS_BAD_PARAM
    3000: CUDNN_STATUS_NOT_SUPPORTED
    3005: CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER
    3006: CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART
    3007: CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH
    4000: CUDNN_STATUS_INTERNAL_ERROR
    4003: CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED
    4004: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED
    5000: CUDNN_STATUS_EXECUTION_FAILED
    5001: CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER
    5002: CUDNN_STATUS_EXECUTION_FAILED_CUBLAS
    5003: CUDNN_STATUS_EXECUTION_FAILED_CUDART
