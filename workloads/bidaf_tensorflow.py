"""BiDAF and the check of where its ops ran, in the API that TensorFlow 1 and 2 share."""

from typing import Any, Callable, Dict, Iterable, NamedTuple, Optional, Tuple

import numpy as np
import tensorflow as tf

import bidaf_reference
import harness_tensorflow
import reference
from bidaf_reference import BACKWARD, FORWARD, HIDDEN

Tensor = Any
LEARNING_RATE = 0.03
# The ops that do the arithmetic. Others, such as those on shapes, may run on the CPU.
CHECKED_OPS = "MatMul|Conv2D|Softmax|Sigmoid|Tanh|CudnnRNN"
LSTM_WEIGHTS = {"kernel": "weight_ih", "recurrent_kernel": "weight_hh", "bias": "bias_ih"}


class LstmKind(NamedTuple):
    """An LSTM layer and its weight layout. Keras orders gates as the reference does; most layers transpose."""

    make_layer: Callable[..., Any]
    to_layer_layout: Callable[[reference.Array], reference.Array] = np.transpose
    to_reference_layout: Callable[[reference.Array], reference.Array] = np.transpose


def make_plain_lstm(units: int, return_sequences: bool, **options: Any) -> Any:
    """Return an LSTM cell in a generic RNN layer, which Keras never dispatches to cuDNN."""
    cell = tf.keras.layers.LSTMCell(units, recurrent_activation="sigmoid", implementation=2, **options)
    return tf.keras.layers.RNN(cell, return_sequences=return_sequences)


PLAIN_LSTM = LstmKind(make_plain_lstm)


def check_placement(ops: Iterable[harness_tensorflow.Placement], device: str, variant: str) -> Optional[str]:
    """Given the type and device of each op that ran, return the evidence that the GPU was used."""
    names = harness_tensorflow.require_device(ops, CHECKED_OPS, device)
    bidaf_reference.check_lstm_kernel(variant, any(name.startswith("CudnnRNN") for name in names))
    return harness_tensorflow.gpu_evidence(names, device)


class BiDAF:
    def __init__(self, parameters: reference.Arrays, lstm_kind: LstmKind) -> None:
        self.lstm_kind = lstm_kind
        self.parameters = parameters
        self.lstms = {}
        self.variables = {
            name: tf.Variable(value) for name, value in parameters.items() if not self._is_lstm_weight(name)
        }
        for name, input_size in bidaf_reference.LSTM_INPUTS.items():
            for direction in (FORWARD, BACKWARD):
                names = {role: f"{name}.{weight}{direction}" for role, weight in LSTM_WEIGHTS.items()}
                lstm = self.lstms[name, direction] = lstm_kind.make_layer(
                    HIDDEN,
                    return_sequences=True,
                    unit_forget_bias=False,
                    kernel_initializer=self._initializer(names["kernel"]),
                    recurrent_initializer=self._initializer(names["recurrent_kernel"]),
                    bias_initializer=self._initializer(names["bias"]),
                )
                lstm.build(tf.TensorShape([None, None, input_size]))
                self.variables.update(zip(names.values(), lstm.trainable_weights))

    @staticmethod
    def _is_lstm_weight(name: str) -> bool:
        return name.split(".")[0] in bidaf_reference.LSTM_INPUTS

    def _initializer(self, name: str) -> Callable[..., Tensor]:
        return lambda *_, **__: tf.constant(self.lstm_kind.to_layer_layout(self.parameters[name]))

    def in_reference_layout(self, gradients: Iterable[reference.Array]) -> reference.Arrays:
        return {
            name: self.lstm_kind.to_reference_layout(gradient) if self._is_lstm_weight(name) else gradient
            for name, gradient in zip(self.variables, gradients)
        }

    def __call__(self, batch: Dict[str, Tensor], dropout: Callable[[Tensor], Tensor]) -> Tuple[Tensor, Tensor]:
        def bilstm(name: str, sequences: Tensor) -> Tensor:
            sequences = dropout(sequences)
            backward = tf.reverse(self.lstms[name, BACKWARD](tf.reverse(sequences, [1])), [1])
            return tf.concat([self.lstms[name, FORWARD](sequences), backward], 2)

        context = bilstm("contextual", self._embed(batch["context_words"], batch["context_letters"]))
        query = bilstm("contextual", self._embed(batch["query_words"], batch["query_letters"]))
        rows = tf.tile(context[:, :, None], [1, 1, bidaf_reference.QUERY_WORDS, 1])
        columns = tf.tile(query[:, None], [1, bidaf_reference.CONTEXT_WORDS, 1, 1])
        similarity = self._linear("similarity", tf.concat([rows, columns, rows * columns], 3))[..., 0]
        to_query = tf.matmul(tf.nn.softmax(similarity), query)
        to_context = tf.matmul(tf.nn.softmax(tf.reduce_max(similarity, 2))[:, None], context)
        merged = tf.concat([context, to_query, context * to_query, context * to_context], 2)
        modelled = bilstm("modelling2", bilstm("modelling1", merged))
        start = self._linear("start", tf.concat([merged, modelled], 2))[..., 0]
        end = self._linear("end", tf.concat([merged, bilstm("ending", modelled)], 2))[..., 0]
        logits, labels = tf.stack([start, end]), tf.stack([batch["starts"], batch["ends"]])
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
        return logits, tf.reduce_mean(tf.reduce_sum(losses, 0))

    def _embed(self, words: Tensor, letters: Tensor) -> Tensor:
        letter_embeddings = tf.gather(
            self.variables["letters.weight"], tf.reshape(letters, [-1, bidaf_reference.WORD_LETTERS])
        )
        filtered = tf.nn.conv1d(letter_embeddings, tf.transpose(self.variables["filters.weight"]), 1, "VALID")
        pooled = tf.reshape(tf.reduce_max(filtered, 1), [*words.shape.as_list(), bidaf_reference.EMBEDDING])
        hidden = tf.concat([pooled, tf.gather(self.variables["words.weight"], words)], 2)
        for index in range(bidaf_reference.HIGHWAYS):
            gate = tf.sigmoid(self._linear(f"gates.{index}", hidden))
            hidden = gate * tf.nn.relu(self._linear(f"transforms.{index}", hidden)) + (1 - gate) * hidden
        return hidden

    def _linear(self, name: str, values: Tensor) -> Tensor:
        product = tf.tensordot(values, self.variables[f"{name}.weight"], [[len(values.shape) - 1], [1]])
        return product + self.variables.get(f"{name}.bias", 0.0)
