"""The BiDAF question answering model in TensorFlow 1, on the plain LSTM and on cuDNN's."""

import numpy as np
import tensorflow as tf

import bidaf_reference
import bidaf_tensorflow
import harness
import harness_tensorflow
import reference


def to_cudnn_layout(weights: reference.Array) -> reference.Array:
    """Convert `weights` for CuDNNLSTM, which has a second bias and flattens each gate's columns untransposed."""
    if weights.ndim == 1:
        return np.concatenate([weights, np.zeros_like(weights)])
    return np.hstack([gate.reshape(-1, bidaf_reference.HIDDEN) for gate in np.vsplit(weights, 4)])


def from_cudnn_layout(weights: reference.Array) -> reference.Array:
    if weights.ndim == 1:
        return np.split(weights, 2)[0]
    return np.vstack([gate.reshape(bidaf_reference.HIDDEN, -1) for gate in np.hsplit(weights, 4)])


CUDNN_LSTM = bidaf_tensorflow.LstmKind(tf.keras.layers.CuDNNLSTM, to_cudnn_layout, from_cudnn_layout)


def run(device: str, variant: str) -> harness.Outcome:
    tf.set_random_seed(0)
    problem = reference.draw_without_ties(bidaf_reference.draw)
    lstm_kind = CUDNN_LSTM if variant == "cudnn-lstm" else bidaf_tensorflow.PLAIN_LSTM
    model = bidaf_tensorflow.BiDAF(problem.parameters, lstm_kind)
    batch = {name: tf.constant(array) for name, array in problem.batch.items()}
    keep_probability = tf.placeholder(tf.float32, [])
    outputs, loss = model(batch, lambda values: tf.nn.dropout(values, keep_prob=keep_probability))
    variables = list(model.variables.values())
    gradients = [tf.convert_to_tensor(gradient) for gradient in tf.gradients(loss, variables)]
    update = tf.train.AdamOptimizer(bidaf_tensorflow.LEARNING_RATE).apply_gradients(zip(gradients, variables))
    with_dropout = {keep_probability: 1 - bidaf_reference.DROPOUT}

    with harness_tensorflow.open_session(device) as session:
        session.run(tf.global_variables_initializer())
        computed, ops, peak_bytes = harness_tensorflow.run_traced(
            session, [outputs, loss, gradients], {keep_probability: 1}
        )
        evidence = bidaf_tensorflow.check_placement(ops, device, variant)
        reference.compare(problem, computed[0], computed[1], model.in_reference_layout(computed[2]))
        losses = harness.train_until_loss_falls(lambda: session.run([loss, update], with_dropout)[0])
    return harness.Outcome(losses, evidence, peak_bytes)


if __name__ == "__main__":
    harness.main(run, bidaf_reference.VARIANTS)
