"""The forward pass of the BERT, RoBERTa, ALBERT and MPNet families on packed sequences."""

from typing import Any

from torch import Tensor

from otnn.encoder.backends.base import Backend
from otnn.encoder.families import EncoderModules
from otnn.encoder.kernels import KernelLookup


def compute_packed_states(
    modules: EncoderModules,
    backend: Backend,
    layout: Any,
    get_kernel: KernelLookup,
    *,
    training: bool,
    first_token_only: bool,
    frozen_layer_count: int,
) -> Tensor:
    """Return the last layer's states: one row per slot of `layout`, or per text with `first_token_only`.

    No gradient flows through the lowest `frozen_layer_count` layers.
    """
    hidden_dropout = modules.hidden_dropout if training else 0.0
    output_dropout = modules.output_dropout if training else 0.0
    attend = backend.create_attention(layout, modules, modules.attention_dropout if training else 0.0)

    hidden = backend.apply_dropout(_compute_embeddings(modules, backend, *layout.inputs), hidden_dropout)
    if modules.embedding_projection:
        hidden = get_kernel(modules.embedding_projection)(hidden).float()
    for depth, layer in enumerate(modules.layers, 1):
        is_narrowed = first_token_only and depth == len(modules.layers)
        context = attend(get_kernel(layer.qkv)(hidden), is_narrowed)
        if is_narrowed:
            hidden = hidden.index_select(0, layout.first_token_indices)
        update = get_kernel(layer.attention_output)(context)
        hidden = layer.attention_norm(hidden + backend.apply_dropout(update, hidden_dropout))

        intermediate = get_kernel(layer.feed_forward_input)(hidden, modules.gelu_approximation)
        update = get_kernel(layer.feed_forward_output)(intermediate)
        hidden = layer.output_norm(hidden + backend.apply_dropout(update, output_dropout))
        if depth <= frozen_layer_count:
            hidden = hidden.detach()
    return hidden


def _compute_embeddings(
    modules: EncoderModules, backend: Backend, token_ids: Tensor, type_ids: Tensor, position_ids: Tensor
) -> Tensor:
    tables = modules.embeddings
    embeddings = backend.look_up_embeddings(tables.word_embeddings, token_ids)
    embeddings = embeddings + tables.position_embeddings(position_ids)
    if hasattr(tables, "token_type_embeddings"):
        embeddings = embeddings + tables.token_type_embeddings(type_ids * modules.uses_token_types)
    return tables.LayerNorm(embeddings)
