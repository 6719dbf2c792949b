"""Faults in TensorFlow 1 and 2, and stubs of the features that need a GPU."""

import importlib
import types

import tensorflow as tf
from driver import ERROR, create_library_faults, run_with_fault, wrap

GPU = "/job:localhost/replica:0/task:0/device:GPU:0"
GPU_BYTES = 4096


def change_lstm(change):
    wrap(tf.keras.layers.RNN, "__call__", change)


def skip_updates():
    if tf.executing_eagerly():
        tf.keras.optimizers.Adam.apply_gradients = lambda *_: None
    else:
        tf.train.AdamOptimizer.apply_gradients = lambda *_: tf.no_op()
    # A correct run needs fewer steps, and eager steps are slow.
    importlib.import_module("harness").MAX_STEPS = 10


def cudnn_lstm_in_plain_ops(input, input_h, input_c, params, **_):
    """cuDNN's buffer holds input matrices, recurrent matrices, then two biases, each for gates i, f, c, o."""
    width, units = int(input.shape[2]), int(input_h.shape[2])
    sizes = [4 * units * width, 4 * units * units, 4 * units, 4 * units]
    kernel, recurrent_kernel, bias, recurrent_bias = tf.split(params, sizes)
    weights = tf.concat([tf.reshape(kernel, [-1, width]), tf.reshape(recurrent_kernel, [-1, units])], 1)

    def step(previous, inputs):
        gates = tf.matmul(tf.concat([inputs, previous[0]], 1), weights, transpose_b=True)
        i, f, c, o = tf.split(gates + bias + recurrent_bias, 4, 1)
        cell = tf.sigmoid(f) * previous[1] + tf.sigmoid(i) * tf.tanh(c)
        return tf.sigmoid(o) * tf.tanh(cell), cell

    states, cells = tf.scan(step, input, (input_h[0], input_c[0]))
    return states, states[-1:], cells[-1:], None, None


def fake_tf1_gpu(op_left_on_cpu=None):
    """Compute CudnnRNN with plain ops, and report the ops as a session on a GPU does."""
    cudnn_ops = importlib.import_module("tensorflow.python.ops.gen_cudnn_rnn_ops")
    cudnn_ops.cudnn_rnnv2 = cudnn_lstm_in_plain_ops
    run = tf.Session.run

    def run_on_gpu(session, fetches, feeds=None, options=None, metadata=None):
        result = run(session, fetches, feeds, options, metadata)
        if metadata is not None:
            nodes = metadata.partition_graphs[0].node
            nodes.add(op="CudnnRNNV2")
            for node in nodes:
                if node.op != op_left_on_cpu:
                    node.device = GPU
            memory = metadata.step_stats.dev_stats[0].node_stats[0].memory
            memory.add(allocator_name="GPU_0_bfc", allocator_bytes_in_use=GPU_BYTES)
        return result

    tf.Session.run = run_on_gpu


def fake_tf2_gpu():
    """Show Keras a GPU, compute CudnnRNNV3 with plain ops, and report every op as run on that GPU."""
    on_gpu = [types.SimpleNamespace(device=GPU)]
    callbacks = importlib.import_module("tensorflow.python.framework.op_callbacks")
    add_op_callback = callbacks.add_op_callback

    def listen(callback):
        def cudnn_lstm(input, input_h, input_c, params, **_):
            callback("CudnnRNNV3", (), (), on_gpu)
            time_major = [tf.transpose(tensor, [1, 0, 2]) for tensor in (input, input_h, input_c)]
            computed = cudnn_lstm_in_plain_ops(*time_major, params)[:3]
            rounding = 1 + ERROR * tf.config.experimental.tensor_float_32_execution_enabled()
            return (*(rounding * tf.transpose(tensor, [1, 0, 2]) for tensor in computed), None, None)

        tf.raw_ops.CudnnRNNV3 = cudnn_lstm
        add_op_callback(lambda op_type, *_, **__: callback(op_type, (), (), on_gpu))

    callbacks.add_op_callback = listen
    tf.config.list_logical_devices = lambda kind: [GPU]
    tf.config.experimental.get_memory_info = lambda device: {"peak": GPU_BYTES}


def fake_gpu():
    (fake_tf2_gpu if tf.executing_eagerly() else fake_tf1_gpu)()


run_with_fault(
    {
        **create_library_faults(cublas=(tf, "matmul"), ptxas=(tf, "sin")),
        "wrong-forward": lambda: change_lstm(lambda states: states + ERROR * tf.stop_gradient(states)),
        "wrong-gradient": lambda: change_lstm(lambda states: states + ERROR * (states - tf.stop_gradient(states))),
        "nan": lambda: change_lstm(lambda states: states * float("nan")),
        "no-update": skip_updates,
        # Without a visible GPU, TensorFlow falls back by itself.
        "cpu-fall-back": lambda: None,
        "fake-gpu": fake_gpu,
        "fake-gpu-but-softmax": lambda: fake_tf1_gpu("Softmax"),
    }
)
