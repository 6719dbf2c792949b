"""The BiDAF question answering model in TensorFlow 2, on the plain LSTM and on cuDNN's."""

import contextlib
from typing import Any, Callable, Iterator, List, Tuple

import tensorflow as tf

import bidaf_reference
import bidaf_tensorflow
import harness
import harness_tensorflow
import reference
from bidaf_tensorflow import Tensor

if tf.__version__.startswith("2.0."):
    from tensorflow.python.eager.execution_callbacks import add_execution_callback as add_op_callback
    from tensorflow.python.eager.execution_callbacks import clear_execution_callbacks as clear_op_callbacks
else:
    from tensorflow.python.framework.op_callbacks import add_op_callback, clear_op_callbacks

CUDNN_LSTM = bidaf_tensorflow.LstmKind(tf.keras.layers.LSTM)


@contextlib.contextmanager
def recording_ops() -> Iterator[List[harness_tensorflow.Placement]]:
    """Collect the type and device of each eager op: Keras does not report which LSTM kernel it selects."""
    ops: List[harness_tensorflow.Placement] = []

    def record(op_type: Any, inputs: Any, attributes: Any, outputs: Any, *_: Any, **__: Any) -> None:
        if outputs and tf.executing_eagerly():
            ops.append((tf.compat.as_str(op_type), outputs[0].device))

    add_op_callback(record)
    yield ops
    clear_op_callbacks()


def run(device: str, variant: str) -> harness.Outcome:
    if device == "cpu":
        tf.config.experimental.set_visible_devices([], "GPU")
    tf.random.set_seed(0)
    problem = reference.draw_without_ties(bidaf_reference.draw)
    lstm_kind = CUDNN_LSTM if variant == "cudnn-lstm" else bidaf_tensorflow.PLAIN_LSTM
    model = bidaf_tensorflow.BiDAF(problem.parameters, lstm_kind)
    batch = {name: tf.constant(array) for name, array in problem.batch.items()}
    variables = list(model.variables.values())

    def differentiate(dropout: Callable[[Tensor], Tensor]) -> Tuple[Tensor, Tensor, List[Tensor]]:
        with tf.GradientTape() as tape:
            outputs, loss = model(batch, dropout)
        return outputs, loss, [tf.convert_to_tensor(gradient) for gradient in tape.gradient(loss, variables)]

    with harness_tensorflow.without_tf32(), recording_ops() as ops:
        outputs, loss, gradients = differentiate(lambda values: values)
    evidence = bidaf_tensorflow.check_placement(ops, device, variant)
    arrays = model.in_reference_layout(gradient.numpy() for gradient in gradients)
    reference.compare(problem, outputs.numpy(), loss.numpy(), arrays)

    optimizer = tf.keras.optimizers.Adam(bidaf_tensorflow.LEARNING_RATE)

    def apply(gradients: List[Tensor]) -> None:
        optimizer.apply_gradients(zip(gradients, variables))

    # Only the update is compiled: in a graph Keras may select a different LSTM kernel from the checked one.
    update = tf.function(apply, autograph=False)

    def step() -> Tensor:
        _, loss, gradients = differentiate(lambda values: tf.nn.dropout(values, bidaf_reference.DROPOUT))
        update(gradients)
        return loss

    losses = harness.train_until_loss_falls(step)
    return harness.Outcome(losses, evidence, harness_tensorflow.peak_eager_gpu_memory(device))


if __name__ == "__main__":
    harness.main(run, bidaf_reference.VARIANTS)
