# Faults in the user's model or data.
# Sources: the messages of torch, DGL, PyG, TensorFlow, Keras, JAX, CuPy, NumPy, scikit-learn, Triton and ONNX Runtime.
- match: |
    expected all tensors to be on the same device
    found at least two devices
    {input|weight} type (*{cuda|mps}*) and {weight|bias} type (torch.{float|half|double}tensor)
    input type (torch.{float|half|double}tensor) and weight type (*{cuda|mps}
    input type (torch.cuda.floattensor) and {weight|bias} type (torch.floattensor)
    input type (cpu@) and weight type (cuda
    expected {object of |}{backend|device type|device} {cuda|cpu}*but {got|found}
    expected {object of |}type torch.cuda.@ but {found|got} {type |}torch.{float|long|double|half|byte|int}
    expected {object of |}type torch.{float|long|double|half|byte|int}tensor but {found|got} {type |}torch.cuda
    expected a {cuda|cpu} device type for generator
    {must be|should be|to be|are not|is not|not all} on the same {device|gpu|context}
    {are|is|located} on different {gpus|devices}
    indices should be either on cpu or on the same device
    is on cpu, but expected {it|them} to be on gpu
    module must have its parameters and buffers on device
    tensor on device * is not on the expected device
    input and {hidden|parameter} tensors are not at the same device
    to have the same device as tensor for argument
    lengths argument should be a 1d cpu int64 tensor
    cannot pin torch.cuda
    cannot assign {node|edge} feature * on device * to a graph on device
    expect argument * to have device
    to have the same {device |}context
    expected * device type*{cuda|cpu}*but got
    received incompatible devices for jitted computation
    implicit conversion to a numpy array is not allowed
    device where the array resides*is different from the current device
    unsupported type <class numpy.ndarray >
    tensors on conflicting devices
    trying to access resource * located in device
    placeholder storage has not been allocated on mps
    cannot copy out of meta tensor
    unhandled faketensor device propagation
  causes: {device-mismatch: 0.92}
- match: |
    can t convert {cuda|mps}@{:#|} {device type |}tensor to numpy
    use tensor.cpu() to copy the tensor to host memory
  causes: {device-mismatch: 0.93}
  fix: Call .detach().cpu() on the tensor before NumPy, pandas or a plot reads it.
- match: |
    must be a {cuda|cpu} tensor
    expected @.is_cuda{()|} to be true
    @ must be on cuda
    cannot be accessed from triton (cpu tensor
    expected a cuda device, but got: cpu
  causes: {device-mismatch: 0.6, gpu-only-op-on-cpu: 0.55}

- match: can t convert np.ndarray of type numpy.{object|str|bytes|void}
  causes: {bad-input-data: 0.93}
  fix: The array contains lists of unequal length, text or None. Make it one regular numeric array, as with np.asarray(ids, dtype="int64"), and fix the rows that cannot be converted.
- match: |
    setting an array element with a sequence
    inhomogeneous shape after
    can t convert non-rectangular python sequence
    expected sequence of length # at dim
  causes: {bad-input-data: 0.78, shape-error: 0.3, numpy-abi: 0.2}
  fix: The rows differ in length. Pad or truncate them to one length; NumPy before 1.24 only warned of this.
- match: |
    can t convert np.ndarray of type
    failed to convert a numpy array to a tensor
    failed to find data adapter that can handle input
    unrecognized data type: x=
    {failed to convert|attempt to convert} {object of type|a value|elements of}
    can t convert python sequence with mixed types
    default_collate: batch must contain
    batch must contain tensors
    too many dimensions str
    invalid data type {str|numpy.str_}
    must be real number, not
    could not convert string to float
    cast string to @ is not supported
    invalid dtype: {object|str}
    is not a valid jax {array |}type
    only one element tensors can be converted to python scalars
    unable to create tensor, you should probably activate
    pic should be {pil image|tensor}
    img should be pil image
    strides in the given numpy array is negative
    numpy array has byte order different
    input {x |y |}contains {nan|infinity}
    all elements of {input|target} should be between 0 and 1
    input_val >= zero && input_val <= one
    probability tensor contains either
    there are 0-in-degree nodes in the graph
    expect argument * to have data type
    unexpected input data type
  causes: {bad-input-data: 0.86, shape-error: 0.1}
- match: |
    could not infer dtype of
    expected np.ndarray (got
    expected {object of |}{scalar type|dtype} @ but {found|got}
    found dtype @ but expected
    {must have|to have|should have} the same dtype
    to have {one of the following |}scalar type*but got
    {input|weight} type (*) and {weight|bias} type (*) should be the same
    result type @ can t be cast to the desired output type
    tensors used as indices must be
    not implemented for {long|int|byte|bool|char|float|double}
    cannot compute @ as input *was expected to be a
    has type @ that does not match type
    must be tensor, not {numpy.ndarray|list|str|tuple|nonetype|dict}
    expected tensor as element # in argument
    num_samples should be a positive integer
    cannot cast array data from
  causes: {bad-input-data: 0.68}
- match: |
    stack expects each tensor to be equal size
    each element in list of batch should be of equal size
    trying to resize storage that is not resizable
    cannot batch tensors with different shapes
    all input arrays must have the same shape
    data cardinality is ambiguous
  causes: {shape-error: 0.7, bad-input-data: 0.65}
  fix: The samples of a batch differ in size. Resize or pad them in the dataset or in a collate function.

- match: expected more than 1 value per channel when training
  causes: {shape-error: 0.94}
  fix: BatchNorm cannot train on a batch of one. Set drop_last=True on the loader, or call model.eval() for inference.
- match: |
    mat1 {and mat2 shapes cannot be multiplied|dim 1 must match mat2 dim 0}
    size mismatch{,| for| between| at|:}
    the size of tensor a (#) must match
    the expanded size of the tensor (#) must match
    sizes of tensors must match
    tensors must have same number of dimensions
    is invalid for input of size
    expected input[*] to have # channels
    expected #{-dimensional|d} *input*but got
    expected input batch_size (#) to match target
    {target|input} size (*) {must be the same as|that is different to the} input size
    doesn t match the broadcast shape
    kernel size can t be greater than actual input size
    output size is too small
    running_mean should contain # elements
    given normalized_shape=
    input.size(-1) must be equal to input_size
    expected hidden@{[#]|} size
    dimension out of range (expected to be in range
    {0d or 1d target tensor expected|multi-target not supported|only batches of spatial targets supported}
    expected target size
    the shape of the mask * does not match
    expected size for first two dimensions of batch2
    number of dims don t match in permute
    number of dimensions in the tensor input does not match
    too many indices for {array|tensor}
    input #*is incompatible with {the |}layer
    error when checking {input|target|model input|model target}
    shapes (*) and (*) {are incompatible|not aligned}
    incompatible shapes
    dimensions must be equal
    shape must be rank
    shapes must be equal rank
    negative dimension size caused by
    matrix size-incompatible
    input to reshape is a tensor with
    logits and labels must {have the same|be broadcastable}
    target and output must have the same {shape|rank}
    cannot feed value of shape
    requires inputs with matching shapes
    required broadcastable shapes
    assign requires shapes of both tensors to match
    cannot reshape {array|a tensor|tensor}
    could not {be broadcast together|broadcast input array}
    shape mismatch
    dot_general requires contracting dimensions
    has a mismatch in its core dimension
    input array dimensions*must match exactly
    expect number of features to match number of {nodes|edges}
    encountered tensor with size # in dimension
    got invalid dimensions for input
    invalid rank for input
    einopserror
    scopeparamshapeerror
    inconsistent tensor size
  causes: {shape-error: 0.87, bad-input-data: 0.12}

- match: |
    srcindex < srcselectdimsize
    {t|cur_target|target} >= 0 && @ < n_classes
    index >= -sizes[i] && index < sizes[i]
    -sizes[i] <= index && index < sizes[i]
    {idx_dim|indexvalue|ind|idx} >= 0 && @ <
    index out of bounds
    index out of range in self
    index out of range: tried to access index
    {target|index} {-|}# is out of bounds
    label value of {-|}# which is outside the valid range
    indices[*] = * {is not in|does not index into}
    class values must be {smaller than num_classes|non-negative}
    {found indices in edge_index|found negative indices in edge_index|encountered an index error}
    indices element out of data bounds
    num_nodes argument must be larger than the max id
    invalid {vertex|node|edge} id
  causes: {index-out-of-range: 0.93}
- match: |
    device-side assert triggered
    cudaerrorassert
    cuda_error_assert
  causes: {index-out-of-range: 0.7, bad-input-data: 0.2, shape-error: 0.1}
- match: "indexerror: *out of range"
  causes: {index-out-of-range: 0.35}
