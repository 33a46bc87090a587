"""The CPU backend: texts lie end to end, and only attention pads them, in groups of similar length."""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from otnn.encoder.backends import onednn
from otnn.encoder.backends.base import Attention
from otnn.encoder.backends.cpu_dropout import apply_dropout
from otnn.encoder.families import EncoderModules
from otnn.encoder.kernels import KernelLookup
from otnn.encoder.layout import build_inputs, pad_sequences, round_lengths
from otnn.encoder.tokens import Tokens, concatenate_ranges, group_by_length


class GroupedLayout(NamedTuple):
    """Fields typed `Any` are arrays on the host and tensors after `to_device`.

    A text's padded length depends on its own length alone, so its result does not depend on the rest of its batch.
    A filler text at the end rounds the token count up, because oneDNN compiles a kernel for each shape.
    """

    inputs: Any
    token_indices: Any
    """The row of `inputs` of each real token, text after text."""
    first_token_indices: Any
    lengths: Any
    """Of the real texts."""
    group_shapes: tuple[tuple[int, int], ...]
    """The text count and the padded length of each attention group."""
    group_masks: tuple[Any, ...]
    """For each group, an additive key mask of shape (texts, 1, 1, padded length), or None if it has no padding."""
    sequence_indices: Any
    """Each text's index in group order."""
    padded_indices: Any
    """Each token's index among the padded slots of all groups."""
    gather_indices: Any
    """Each padded slot's token; 0 for padding."""


class CpuBackend:
    narrows_last_layer = True

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self.supports_int8 = onednn.supports_int8(dtype)

    def build_layout(self, tokens: Tokens, position_offset: int, static: bool) -> GroupedLayout:
        token_count = len(tokens.ids)
        filler_length = -token_count % (64 if token_count > 256 else 8)
        lengths = np.append(tokens.lengths, [filler_length]) if filler_length else tokens.lengths
        token_indices = np.arange(token_count)

        padded_lengths = round_lengths(lengths)
        groups = group_by_length(padded_lengths, overhead=0)
        group_order = np.concatenate(groups)
        sequence_indices = np.argsort(group_order)
        padded_starts = np.cumsum(padded_lengths[group_order]) - padded_lengths[group_order]
        padded_indices = concatenate_ranges(padded_starts[sequence_indices], lengths)
        gather_indices = np.zeros(padded_lengths.sum(), np.int64)
        gather_indices[padded_indices] = np.arange(len(padded_indices))
        return GroupedLayout(
            inputs=build_inputs(tokens, position_offset, token_indices, token_count + filler_length),
            token_indices=token_indices,
            first_token_indices=np.cumsum(lengths) - lengths,
            lengths=tokens.lengths,
            group_shapes=tuple((len(group), int(padded_lengths[group[0]])) for group in groups),
            group_masks=tuple(_build_key_mask(lengths[group], padded_lengths[group[0]]) for group in groups),
            sequence_indices=sequence_indices,
            padded_indices=padded_indices,
            gather_indices=gather_indices,
        )

    def create_attention(self, layout: GroupedLayout, modules: EncoderModules, dropout_rate: float) -> Attention:
        return _GroupedAttention(layout, modules, self._dtype, dropout_rate)

    def create_training_kernels(self, modules: EncoderModules) -> KernelLookup:
        return cache(partial(onednn.create_training_kernel, dtype=self._dtype))

    def create_inference_kernels(self, modules: EncoderModules, int8: bool) -> KernelLookup:
        return cache(onednn.Int8Kernel if int8 else partial(onednn.create_inference_kernel, dtype=self._dtype))

    def look_up_embeddings(self, table: nn.Embedding, ids: Tensor) -> Tensor:
        """Accumulate the sparse gradient into a persistent buffer: a new dense one takes a tenth of each step."""
        weight = table.weight
        if not (weight.requires_grad and torch.is_grad_enabled()):
            return table(ids)
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)
            vars(weight)["has_persistent_gradient"] = True
        return functional.embedding(ids, weight, table.padding_idx, sparse=True)

    def apply_dropout(self, inputs: Tensor, rate: float) -> Tensor:
        return apply_dropout(inputs.float(), rate)

    def pool(self, states: Tensor, layout: GroupedLayout, pooling: str) -> Tensor:
        if pooling == "cls":
            return states[: len(layout.lengths)]
        padded_states = pad_sequences(states[: len(layout.token_indices)], layout.lengths.numpy())
        return padded_states.sum(1) / layout.lengths[:, None]


def _build_key_mask(lengths: np.ndarray, padded_length: int) -> np.ndarray | None:
    if lengths.min() == padded_length:
        return None
    is_real = np.arange(padded_length) < lengths[:, None, None, None]
    return np.where(is_real, np.float32(0), np.float32(-np.inf))


class _GroupedAttention:
    def __init__(self, layout: GroupedLayout, modules: EncoderModules, dtype: torch.dtype, dropout_rate: float) -> None:
        self._layout = layout
        self._head_count = modules.head_count
        self._dtype = dtype
        self._dropout_rate = dropout_rate
        self._group_sizes = [text_count * length for text_count, length in layout.group_shapes]

        longest_length = layout.group_shapes[0][1]
        compute_bias = modules.compute_position_bias
        position_bias = compute_bias(torch.empty(1, longest_length)) if compute_bias else None
        self._biases = []
        for (_, length), bias in zip(layout.group_shapes, layout.group_masks, strict=True):
            if position_bias is not None:
                group_position_bias = position_bias[:, :, :length, :length].contiguous()
                bias = group_position_bias if bias is None else group_position_bias + bias
            self._biases.append(None if bias is None else bias.to(dtype))

    def __call__(self, qkv: Tensor, first_token_only: bool) -> Tensor:
        layout = self._layout
        qkv = _PadSequences.apply(qkv.to(self._dtype), layout.gather_indices, layout.padded_indices)
        if first_token_only:
            qkv = qkv.float()  # One query per text is too little work to compile bf16 kernels for.
        outputs = []
        for group, shape, bias in zip(qkv.split(self._group_sizes), layout.group_shapes, self._biases, strict=True):
            query, key, value = group.view(*shape, 3, self._head_count, -1).permute(2, 0, 3, 1, 4).contiguous()
            if first_token_only:
                query = query[:, :, :1]
                bias = None if bias is None else bias[:, :, :1]
            context = _compute_attention(query, key, value, bias, self._dropout_rate)
            outputs.append(context.transpose(1, 2).flatten(2).flatten(0, 1))
        output_indices = layout.sequence_indices if first_token_only else layout.padded_indices
        return torch.cat(outputs).index_select(0, output_indices)


class _PadSequences(torch.autograd.Function):
    """Gather tokens into padded slots. Padding receives no gradient, so the backward pass is a gather too."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, gather_indices: Tensor, padded_indices: Tensor) -> Tensor:
        ctx.padded_indices = padded_indices
        return inputs.index_select(0, gather_indices)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.index_select(0, ctx.padded_indices), None, None


def _compute_attention(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, dropout_rate: float) -> Tensor:
    """Return softmax(query key^T / sqrt(head_size) + bias) value.

    The inputs have shape (texts, heads, length, head_size).
    torch's fused CPU kernel has no dropout, and takes twice as long in bf16.
    """
    text_count, head_count, length, head_size = query.shape
    if bias is None:
        initial_scores = query.new_zeros(())
    else:
        initial_scores = bias.to(query.dtype).expand(text_count, head_count, -1, -1).flatten(0, 1)
    query, key, value = query.flatten(0, 1), key.flatten(0, 1), value.flatten(0, 1)
    scores = torch.baddbmm(initial_scores, query, key.mT, beta=bias is not None, alpha=head_size**-0.5)
    weights = apply_dropout(scores.softmax(-1), dropout_rate)
    return torch.bmm(weights, value).view(text_count, head_count, length, head_size)
