"""The BiDAF question answering model in torch, on the plain LSTM and on cuDNN's."""

import itertools
from typing import Any, Set, Tuple

import torch
from torch import nn

import bidaf_reference
import harness
import harness_torch
import reference
from bidaf_reference import EMBEDDING, HIDDEN, HIGHWAYS, LETTER_WIDTH


class BiDAF(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(bidaf_reference.VOCABULARY, EMBEDDING)
        self.letters = nn.Embedding(bidaf_reference.ALPHABET, LETTER_WIDTH)
        self.filters = nn.Conv1d(LETTER_WIDTH, EMBEDDING, bidaf_reference.FILTER_LETTERS, bias=False)
        self.transforms = nn.ModuleList([nn.Linear(HIDDEN, HIDDEN) for _ in range(HIGHWAYS)])
        self.gates = nn.ModuleList([nn.Linear(HIDDEN, HIDDEN) for _ in range(HIGHWAYS)])
        for name, input_size in bidaf_reference.LSTM_INPUTS.items():
            lstm = nn.LSTM(input_size, HIDDEN, batch_first=True, bidirectional=True)
            # The reference has one bias where torch adds two.
            for direction in (bidaf_reference.FORWARD, bidaf_reference.BACKWARD):
                nn.init.zeros_(getattr(lstm, f"bias_hh{direction}"))
            self.add_module(name, lstm)
        self.similarity = nn.Linear(6 * HIDDEN, 1, bias=False)
        self.start = nn.Linear(10 * HIDDEN, 1, bias=False)
        self.end = nn.Linear(10 * HIDDEN, 1, bias=False)
        self.dropout = nn.Dropout(bidaf_reference.DROPOUT)

    def bilstm(self, name: str, sequences: torch.Tensor) -> torch.Tensor:
        return getattr(self, name)(self.dropout(sequences))[0]

    def encode(self, words: torch.Tensor, letters: torch.Tensor) -> torch.Tensor:
        filtered = self.filters(self.letters(letters.flatten(0, 1)).transpose(1, 2))
        hidden = torch.cat([filtered.max(2)[0].view(*words.shape, -1), self.words(words)], 2)
        for transform, gate in zip(self.transforms, self.gates):
            gate_values = gate(hidden).sigmoid()
            hidden = gate_values * transform(hidden).relu() + (1 - gate_values) * hidden
        return self.bilstm("contextual", hidden)

    def forward(self, batch: harness_torch.Tensors) -> Tuple[torch.Tensor, torch.Tensor]:
        context = self.encode(batch["context_words"], batch["context_letters"])
        query = self.encode(batch["query_words"], batch["query_letters"])
        products = context.unsqueeze(2) * query.unsqueeze(1)
        pairs = [context.unsqueeze(2).expand_as(products), query.unsqueeze(1).expand_as(products), products]
        similarity = self.similarity(torch.cat(pairs, 3)).squeeze(3)
        to_query = torch.bmm(similarity.softmax(2), query)
        to_context = (similarity.max(2, keepdim=True)[0].softmax(1) * context).sum(1, keepdim=True)
        merged = torch.cat([context, to_query, context * to_query, context * to_context], 2)
        modelled = self.bilstm("modelling2", self.bilstm("modelling1", merged))
        start = self.start(torch.cat([merged, modelled], 2)).squeeze(2)
        end = self.end(torch.cat([merged, self.bilstm("ending", modelled)], 2)).squeeze(2)
        cross_entropy = nn.functional.cross_entropy
        return torch.stack([start, end]), cross_entropy(start, batch["starts"]) + cross_entropy(end, batch["ends"])


def ran_on_cudnn(loss: torch.Tensor) -> bool:
    """Return whether the autograd graph of `loss`, which names each operation's kernel, has a cuDNN RNN node."""
    visited: Set[Any] = set()
    pending: Set[Any] = {loss.grad_fn}
    while pending:
        visited |= pending
        pending = {parent for node in pending for parent, _ in node.next_functions} - visited - {None}
    return any(type(node).__name__.startswith("CudnnRnn") for node in visited)


def run(device: str, variant: str) -> harness.Outcome:
    torch.backends.cudnn.enabled = variant == "cudnn-lstm"
    problem = reference.draw_without_ties(bidaf_reference.draw)
    batch = harness_torch.to_tensors(problem.batch, device)

    def check_kernels(loss: torch.Tensor) -> None:
        bidaf_reference.check_lstm_kernel(variant, ran_on_cudnn(loss))

    return harness_torch.check_and_train(BiDAF(), problem, device, batch, itertools.repeat(batch), check_kernels)


if __name__ == "__main__":
    harness.main(run, bidaf_reference.VARIANTS)
