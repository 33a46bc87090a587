"""Batch layout operations that the backends share."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from otnn.encoder.device import to_device
from otnn.encoder.tokens import Tokens, concatenate_ranges


def build_inputs(tokens: Tokens, position_offset: int, token_indices: np.ndarray, slot_count: int) -> np.ndarray:
    """Return token, type and position ids of shape (3, slot_count), with the tokens at `token_indices`."""
    position_ids = concatenate_ranges(np.full(len(tokens), position_offset), tokens.lengths)
    inputs = np.zeros((3, slot_count), np.int64)
    inputs[:, token_indices] = tokens.ids, tokens.types, position_ids
    return inputs


def round_lengths(lengths: np.ndarray) -> np.ndarray:
    """Round up to coarse steps, because a kernel is compiled, and kept, for each shape."""
    return lengths + -lengths % np.where(lengths > 64, 32, 16)


def pad_sequences(states: Tensor, lengths: np.ndarray) -> Tensor:
    """Map (tokens, width), text after text, to (texts, longest length, width) padded with zeros."""
    text_count, longest_length = len(lengths), int(lengths.max())
    padded_indices = concatenate_ranges(np.arange(text_count) * longest_length, lengths)
    padded_states = states.new_zeros(text_count * longest_length, states.shape[1])
    padded_states.index_copy_(0, to_device(padded_indices, states.device), states)
    return padded_states.view(text_count, longest_length, -1)


def split_into_chunks(lengths: np.ndarray, slot_count: int) -> Iterator[np.ndarray]:
    """Yield the indices of texts that run together in inference, in about `slot_count` padded tokens each.

    A kernel is compiled for each shape, so a full chunk has one padded length and one size. The remainders are mixed.
    """
    padded_lengths = round_lengths(lengths)
    order = np.argsort(-lengths, kind="stable")
    remainders = [order[:0]]
    for padded_length in np.unique(padded_lengths)[::-1]:
        indices = order[padded_lengths[order] == padded_length]
        chunk_size = max(1, slot_count // padded_length)
        full_count = len(indices) - len(indices) % chunk_size
        yield from indices[:full_count].reshape(-1, chunk_size)
        remainders.append(indices[full_count:])
    remaining_indices = np.concatenate(remainders)
    chunk_numbers = (np.cumsum(padded_lengths[remaining_indices]) - 1) // slot_count
    for chunk_number in np.unique(chunk_numbers):
        yield remaining_indices[chunk_numbers == chunk_number]
