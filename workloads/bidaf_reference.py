"""Synthetic questions, and a narrow BiDAF in float64. Names and layouts of parameters follow torch's."""

from typing import Any, Tuple

import numpy as np

import reference
from harness import require
from reference import Array, Arrays

VARIANTS = ["plain-lstm", "cudnn-lstm"]
EXAMPLES = 8
CONTEXT_WORDS = 12
QUERY_WORDS = 4
VOCABULARY = 64
ALPHABET = 26
WORD_LETTERS = 8
LETTER_WIDTH = 8
FILTER_LETTERS = 5
EMBEDDING = 8
HIDDEN = 2 * EMBEDDING
HIGHWAYS = 2
DROPOUT = 0.2
LSTM_INPUTS = {"contextual": HIDDEN, "modelling1": 8 * HIDDEN, "modelling2": 2 * HIDDEN, "ending": 2 * HIDDEN}
FORWARD, BACKWARD = "_l0", "_l0_reverse"


def check_lstm_kernel(variant: str, ran_on_cudnn: bool) -> None:
    if variant == "cudnn-lstm":
        require(ran_on_cudnn, "the LSTM did not run on cuDNN")
    else:
        require(not ran_on_cudnn, "the plain LSTM ran on cuDNN")


def draw(random: Any) -> reference.Problem:
    """Draw a problem in which each query quotes the words around its two-word answer."""
    context = random.randint(VOCABULARY, size=(EXAMPLES, CONTEXT_WORDS))
    starts = random.randint(1, CONTEXT_WORDS - QUERY_WORDS + 2, size=EXAMPLES)
    query = np.array([words[start - 1 :][:QUERY_WORDS] for words, start in zip(context, starts)])
    spellings = random.randint(ALPHABET, size=(VOCABULARY, WORD_LETTERS))
    batch = {"starts": starts, "ends": starts + 1}
    for text, words in [("context", context), ("query", query)]:
        batch.update({f"{text}_words": words, f"{text}_letters": spellings[words]})

    filters = reference.draw_matrix(random, LETTER_WIDTH * FILTER_LETTERS, EMBEDDING)
    parameters = {
        "words.weight": reference.normal(random, VOCABULARY, EMBEDDING),
        "letters.weight": reference.normal(random, ALPHABET, LETTER_WIDTH),
        "filters.weight": filters.reshape(EMBEDDING, LETTER_WIDTH, FILTER_LETTERS),
        # These three feed a softmax, which ignores a bias.
        "similarity.weight": reference.draw_matrix(random, 6 * HIDDEN, 1),
        "start.weight": reference.draw_matrix(random, 10 * HIDDEN, 1),
        "end.weight": reference.draw_matrix(random, 10 * HIDDEN, 1),
    }
    for index in range(HIGHWAYS):
        parameters.update(reference.draw_linear(random, f"transforms.{index}", HIDDEN, HIDDEN))
        parameters.update(reference.draw_linear(random, f"gates.{index}", HIDDEN, HIDDEN))
    for name, input_size in LSTM_INPUTS.items():
        for direction in (FORWARD, BACKWARD):
            # Doubled, so that the signal through four LSTMs stays large enough for their errors to be detected.
            parameters[f"{name}.weight_ih{direction}"] = 2 * reference.draw_matrix(random, input_size, 4 * HIDDEN)
            parameters[f"{name}.weight_hh{direction}"] = reference.draw_matrix(random, HIDDEN, 4 * HIDDEN)
            parameters[f"{name}.bias_ih{direction}"] = reference.normal(random, 4 * HIDDEN, deviation=0.1)
    return reference.Problem(parameters, batch, lambda parameters: _forward(parameters, batch))


def _forward(parameters: Arrays, batch: Arrays) -> Tuple[Array, Array]:
    context, query = (_encode_text(parameters, batch, text) for text in ("context", "query"))
    pairs = np.broadcast_arrays(context[:, :, None], query[:, None], context[:, :, None] * query[:, None])
    similarity = reference.linear(parameters, "similarity", np.concatenate(pairs, -1))[..., 0]
    attended_query = reference.softmax(similarity) @ query
    attended_context = reference.softmax(reference.maximum(similarity, 2))[:, None] @ context
    merged = np.concatenate([context, attended_query, context * attended_query, context * attended_context], -1)
    modelled = _apply_bilstm(parameters, "modelling2", _apply_bilstm(parameters, "modelling1", merged))
    start, end = (
        reference.linear(parameters, name, np.concatenate([merged, states], -1))[..., 0]
        for name, states in [("start", modelled), ("end", _apply_bilstm(parameters, "ending", modelled))]
    )
    loss = reference.cross_entropy(start, batch["starts"]) + reference.cross_entropy(end, batch["ends"])
    return np.stack([start, end]), loss


def _encode_text(parameters: Arrays, batch: Arrays, text: str) -> Array:
    letters = parameters["letters.weight"][batch[f"{text}_letters"]]
    windows = [letters[:, :, offset : offset + FILTER_LETTERS] for offset in range(WORD_LETTERS - FILTER_LETTERS + 1)]
    filtered = np.tensordot(np.stack(windows), parameters["filters.weight"], ((3, 4), (2, 1)))
    words = parameters["words.weight"][batch[f"{text}_words"]]
    hidden = np.concatenate([reference.maximum(filtered, 0), words], -1)
    for index in range(HIGHWAYS):
        gate = reference.sigmoid(reference.linear(parameters, f"gates.{index}", hidden))
        transformed = reference.relu(reference.linear(parameters, f"transforms.{index}", hidden))
        hidden = gate * transformed + (1 - gate) * hidden
    return _apply_bilstm(parameters, "contextual", hidden)


def _apply_bilstm(parameters: Arrays, name: str, sequences: Array) -> Array:
    backward = _apply_lstm(parameters, name, BACKWARD, sequences[:, ::-1])[:, ::-1]
    return np.concatenate([_apply_lstm(parameters, name, FORWARD, sequences), backward], -1)


def _apply_lstm(parameters: Arrays, name: str, direction: str, sequences: Array) -> Array:
    inputs = np.tensordot(sequences, parameters[f"{name}.weight_ih{direction}"], (2, 1))
    state = cell = np.zeros((len(sequences), HIDDEN))
    states = []
    for step in inputs.swapaxes(0, 1) + parameters[f"{name}.bias_ih{direction}"]:
        gates = step + state @ parameters[f"{name}.weight_hh{direction}"].T
        input_gate, forget_gate, candidate, output_gate = gates.reshape(-1, 4, HIDDEN).swapaxes(0, 1)
        cell = reference.sigmoid(forget_gate) * cell + reference.sigmoid(input_gate) * np.tanh(candidate)
        state = reference.sigmoid(output_gate) * np.tanh(cell)
        states.append(state)
    return np.stack(states, 1)
