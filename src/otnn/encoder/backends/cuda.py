"""The GPU backend: texts are bin-packed into rows of one length, with a block-diagonal attention mask.

Every shape then follows from the numbers of rows and texts, which a CUDA graph needs, and attention is one kernel per
layer. No operation is specific to CUDA, so this backend also serves MPS and, in tests, the CPU.
"""

import bisect
import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from otnn.encoder.backends.base import Attention
from otnn.encoder.families import EncoderModules
from otnn.encoder.kernels import KernelLookup, LinearKernel
from otnn.encoder.layout import build_inputs
from otnn.encoder.tokens import Tokens, concatenate_ranges

MIN_ROW_LENGTH = 128
_PADDING_TEXT_INDEX = -1
_MASKED_SCORE = -1e4  # Its exponential is exactly 0, and unlike -inf it is safe in a fully masked block of keys.
# cuDNN attention is excluded: it builds a plan for each new shape, which takes longer than many training steps.
_ATTENTION_BACKENDS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class RowLayout(NamedTuple):
    """Fields typed `Any` are arrays on the host and tensors after `to_device`."""

    inputs: Any
    text_indices: Any
    """The text in each slot, of shape (rows, row length); -1 for padding."""
    first_token_indices: Any
    lengths: Any
    token_indices: Any
    """The slot of each token, text after text. None in a static layout, since its size varies."""


class CudaBackend:
    supports_int8 = False
    narrows_last_layer = False

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype

    def build_layout(self, tokens: Tokens, position_offset: int, static: bool) -> RowLayout:
        """A text of length 0 takes no slot, and its pooled vector is meaningless."""
        row_length = MIN_ROW_LENGTH * math.ceil(tokens.lengths.max() / MIN_ROW_LENGTH)
        starts, row_count = pack_rows(tokens.lengths, row_length)
        if static:
            row_count = round_row_count(row_count)
        token_indices = concatenate_ranges(starts, tokens.lengths)
        text_indices = np.full(row_count * row_length, _PADDING_TEXT_INDEX)
        text_indices[token_indices] = np.repeat(np.arange(len(tokens)), tokens.lengths)
        return RowLayout(
            inputs=build_inputs(tokens, position_offset, token_indices, row_count * row_length),
            text_indices=text_indices.reshape(row_count, row_length),
            first_token_indices=starts,
            lengths=tokens.lengths,
            token_indices=None if static else token_indices,
        )

    def create_attention(self, layout: RowLayout, modules: EncoderModules, dropout_rate: float) -> Attention:
        text_indices = layout.text_indices
        # Padding attends to padding, so no query is fully masked.
        is_same_text = text_indices[:, None, :, None] == text_indices[:, None, None, :]
        bias = torch.where(is_same_text, 0.0, _MASKED_SCORE)
        if modules.compute_position_bias:  # It depends on distances only, so it holds at any offset in a row.
            bias = bias + modules.compute_position_bias(text_indices[:1])
        return partial(_compute_attention, bias=bias.to(self._dtype), heads=modules.head_count, rate=dropout_rate)

    def create_training_kernels(self, modules: EncoderModules) -> KernelLookup:
        groups = modules.list_linear_groups()
        parameter_groups = [[linear.weight for linear in group] for group in groups]
        parameter_groups += [[linear.bias for linear in group] for group in groups]
        fused = _fuse_parameter_groups(parameter_groups, self._dtype)
        kernels = map(LinearKernel, fused[: len(groups)], fused[len(groups) :])
        return dict(zip(groups, kernels, strict=True)).__getitem__

    def create_inference_kernels(self, modules: EncoderModules, int8: bool) -> KernelLookup:
        return self.create_training_kernels(modules)

    def look_up_embeddings(self, table: nn.Embedding, ids: Tensor) -> Tensor:
        return table(ids)

    def apply_dropout(self, inputs: Tensor, rate: float) -> Tensor:
        return functional.dropout(inputs, rate) if rate else inputs

    def pool(self, states: Tensor, layout: RowLayout, pooling: str) -> Tensor:
        if pooling == "cls":
            return states.index_select(0, layout.first_token_indices)
        text_numbers = torch.arange(len(layout.lengths), device=states.device)
        membership = layout.text_indices.flatten() == text_numbers[:, None]
        return (membership.float() @ states) / layout.lengths.clamp_min(1)[:, None]


def pack_rows(lengths: np.ndarray, row_length: int) -> tuple[np.ndarray, int]:
    """Pack texts into rows by best-fit decreasing. Return each text's first slot, and the number of rows."""
    starts = [0] * len(lengths)
    open_rows: list[tuple[int, int]] = []  # (free slots, row index), sorted.
    row_count = 0
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    for text_index, length in zip(order.tolist(), lengths[order].tolist(), strict=True):
        position = bisect.bisect_left(open_rows, (length, 0))
        if position < len(open_rows):
            free_slots, row_index = open_rows.pop(position)
        else:
            free_slots, row_index = row_length, row_count
            row_count += 1
        starts[text_index] = (row_index + 1) * row_length - free_slots
        bisect.insort(open_rows, (free_slots - length, row_index))
    return np.array(starts, np.int64), row_count


def round_row_count(row_count: int) -> int:
    """Round up to a bucket: multiples of 2 up to 16, then four buckets per doubling."""
    bucket_size = max(2, 2 ** (row_count.bit_length() - 3))
    return bucket_size * math.ceil(row_count / bucket_size)


def _compute_attention(qkv: Tensor, first_token_only: bool, *, bias: Tensor, heads: int, rate: float) -> Tensor:
    row_count, _, row_length, _ = bias.shape
    query, key, value = (part.transpose(1, 2) for part in qkv.view(row_count, row_length, 3, heads, -1).unbind(2))
    with sdpa_kernel(_ATTENTION_BACKENDS):
        context = functional.scaled_dot_product_attention(query, key, value, bias, dropout_p=rate)
    return context.transpose(1, 2).reshape(row_count * row_length, -1)


def _fuse_parameter_groups(groups: list[list[Any]], dtype: torch.dtype) -> tuple[Tensor, ...]:
    parameters = [parameter for group in groups for parameter in group]
    return _FuseParameters.apply([len(group) for group in groups], dtype, *parameters)


class _FuseParameters(torch.autograd.Function):
    """Concatenate and cast groups of parameters in one multi-tensor copy, in place of hundreds of small kernels."""

    @staticmethod
    def forward(ctx: Any, group_sizes: list[int], dtype: torch.dtype, *parameters: Tensor) -> tuple[Tensor, ...]:
        outputs, frozen_outputs = [], []
        destinations: list[Tensor] = []
        start = 0
        for group_size in group_sizes:
            first = parameters[start]
            output = first.new_empty((group_size * len(first), *first.shape[1:]), dtype=dtype)
            outputs.append(output)
            destinations += output.chunk(group_size)
            if not first.requires_grad:
                frozen_outputs.append(output)
            start += group_size
        torch._foreach_copy_(destinations, parameters)
        ctx.group_sizes = group_sizes
        ctx.mark_non_differentiable(*frozen_outputs)
        ctx.set_materialize_grads(False)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        sources: list[Tensor | None] = []
        for group_size, gradient in zip(ctx.group_sizes, output_gradients, strict=True):
            sources += [None] * group_size if gradient is None else gradient.contiguous().chunk(group_size)
        gradients = [None if source is None else torch.empty_like(source, dtype=torch.float32) for source in sources]
        torch._foreach_copy_(_drop_none(gradients), _drop_none(sources))
        return None, None, *gradients


def _drop_none(tensors: list[Tensor | None]) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor is not None]
