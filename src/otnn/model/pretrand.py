"""PretRand's network (Meftah et al. 2021): a fine-tuned branch beside a randomly initialized one."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pack_padded_sequence

from otnn.encoder.device import to_device
from otnn.encoder.encoder import Encoder, Layout
from otnn.encoder.tokens import Tokens
from otnn.model.classifier import EncoderNetwork

_INFERENCE_BATCH_SIZE = 64


class PretRandInputs(NamedTuple):
    """A batch sorted by descending length: letting the LSTM sort it would synchronize the host with a GPU."""

    layout: Layout
    lengths: tuple[int, ...]
    inverse_order: Any


class _Branches(nn.Module):
    def __init__(self, width: int, class_count: int, unit_count: int) -> None:
        super().__init__()
        self.pretrained = nn.Linear(width, class_count)
        self.lstm = nn.LSTM(width, unit_count, batch_first=True, bidirectional=True)
        self.random = nn.Linear(2 * unit_count, class_count)
        self.weights = nn.Parameter(torch.ones(2, class_count))


class PretRandNetwork(EncoderNetwork):
    """z = u * z_p / |z_p| + v * z_r / |z_r|, with z_p from the pooled vector and z_r from a BiLSTM on token states."""

    kind = "two-branch"
    supports_static_shapes = False

    def __init__(self, encoder: Encoder, classes: int, units: int) -> None:
        super().__init__(encoder, _Branches(encoder.width, classes, units), classes=classes, units=units)

    def prepare_inputs(self, tokens: Tokens, static: bool = False) -> PretRandInputs:
        order = np.argsort(-tokens.lengths, kind="stable")
        layout = self.encoder.build_layout(tokens[order])
        return PretRandInputs(layout, tuple(tokens.lengths[order].tolist()), np.argsort(order))

    def forward(self, inputs: PretRandInputs) -> Tensor:
        lengths = np.array(inputs.lengths)
        states = self.encoder.compute_token_states(inputs.layout, lengths)
        if self.encoder.pooling == "cls":
            pooled_states = states[:, 0]
        else:
            pooled_states = states.sum(dim=1) / to_device(lengths, states.device)[:, None]
        _, (final_states, _) = self.head.lstm(pack_padded_sequence(states, list(inputs.lengths), batch_first=True))
        pretrained_logits = normalize(self.head.pretrained(pooled_states))
        random_logits = normalize(self.head.random(torch.cat(tuple(final_states), dim=1)))
        logits = self.head.weights[0] * pretrained_logits + self.head.weights[1] * random_logits
        return logits.index_select(0, inputs.inverse_order)

    @torch.no_grad()
    def infer(self, tokens: Tokens) -> Tensor:
        order = np.argsort(tokens.lengths, kind="stable")
        logits = []
        for start in range(0, len(order), _INFERENCE_BATCH_SIZE):
            inputs = self.prepare_inputs(tokens[order[start : start + _INFERENCE_BATCH_SIZE]])
            logits.append(self(to_device(inputs, self.encoder.device)))
        return torch.cat(logits)[np.argsort(order)]
