"""Any other encoder, through its own forward pass on padded sub-batches of similar length."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from otnn.encoder.device import DeviceConfig
from otnn.encoder.families import uses_token_types
from otnn.encoder.tokens import Tokens, concatenate_ranges, group_by_length

# The cost of one more call of the model, in tokens.
_CPU_CALL_OVERHEAD = 96
_GPU_CALL_OVERHEAD = 4096


class PaddedLayout(NamedTuple):
    """Fields typed `Any` are arrays on the host and tensors after `to_device`."""

    group_inputs: tuple[Any, ...]
    """For each sub-batch, token ids, type ids and the attention mask, of shape (3, texts, length)."""
    token_indices: Any
    """The index of each token, text after text, among the slots of all sub-batches."""
    first_token_indices: Any
    lengths: tuple[int, ...]


def build_padded_layout(model: Any, tokens: Tokens, device_config: DeviceConfig) -> PaddedLayout:
    overhead = _CPU_CALL_OVERHEAD if device_config.device.type == "cpu" else _GPU_CALL_OVERHEAD
    group_inputs = []
    starts = np.empty(len(tokens), np.int64)
    slot_count = 0
    for group in group_by_length(tokens.lengths, overhead):
        group_tokens = tokens[group]
        padded_length = group_tokens.lengths[0]
        is_real = np.arange(padded_length) < group_tokens.lengths[:, None]
        inputs = np.zeros((3, *is_real.shape), np.int64)
        inputs[0] = getattr(model.config, "pad_token_id", None) or 0
        inputs[0][is_real] = group_tokens.ids
        inputs[1][is_real] = group_tokens.types
        inputs[2] = is_real
        group_inputs.append(inputs)
        starts[group] = slot_count + padded_length * np.arange(len(group))
        slot_count += is_real.size
    token_indices = concatenate_ranges(starts, tokens.lengths)
    return PaddedLayout(tuple(group_inputs), token_indices, starts, tuple(tokens.lengths.tolist()))


def compute_padded_states(model: Any, layout: PaddedLayout, device_config: DeviceConfig, training: bool) -> Tensor:
    """Return the last layer's states in fp32, one row per slot of `layout`."""
    if model.training != training:
        model.train(training)
    dtype = device_config.dtype
    group_states = []
    for token_ids, type_ids, attention_mask in layout.group_inputs:
        type_arguments = {"token_type_ids": type_ids} if uses_token_types(model) else {}
        with torch.autocast(device_config.device.type, dtype, enabled=dtype != torch.float32):
            states = model(input_ids=token_ids, attention_mask=attention_mask, **type_arguments)[0]
        group_states.append(states.flatten(0, 1))
    return torch.cat(group_states).float()
