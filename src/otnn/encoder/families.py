"""The submodule paths of a post-norm transformer layer in each supported encoder family."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from torch import Tensor, nn

from otnn.errors import OtnnError

# Query, key, value, attention output, attention norm, feed-forward input, feed-forward output, output norm.
_BERT_PATHS = (
    "attention.self.query attention.self.key attention.self.value attention.output.dense attention.output.LayerNorm "
    "intermediate.dense output.dense output.LayerNorm"
)
_MPNET_PATHS = (
    "attention.attn.q attention.attn.k attention.attn.v attention.attn.o attention.LayerNorm "
    "intermediate.dense output.dense output.LayerNorm"
)
_ALBERT_PATHS = (
    "attention.query attention.key attention.value attention.dense attention.LayerNorm "
    "ffn ffn_output full_layer_layer_norm"
)
_PATHS_BY_FAMILY = {
    "bert": _BERT_PATHS,
    "roberta": _BERT_PATHS,
    "xlm-roberta": _BERT_PATHS,
    "mpnet": _MPNET_PATHS,
    "albert": _ALBERT_PATHS,
}
_GELU_APPROXIMATIONS = {"gelu": "none", "gelu_new": "tanh", "gelu_pytorch_tanh": "tanh"}

type LinearGroup = tuple[nn.Linear, ...]
"""Linear layers that read the same input, and are fused into one matrix multiplication."""


@dataclass(frozen=True)
class LayerModules:
    qkv: LinearGroup
    attention_output: LinearGroup
    attention_norm: nn.LayerNorm
    feed_forward_input: LinearGroup
    feed_forward_output: LinearGroup
    output_norm: nn.LayerNorm


@dataclass(frozen=True)
class EncoderModules:
    """References into a transformers model, which still owns, loads and saves the weights."""

    embeddings: Any
    embedding_projection: LinearGroup
    """ALBERT's map from its narrow embeddings; empty in other families."""
    layers: list[LayerModules]
    """One entry per application; ALBERT repeats one layer."""
    uses_token_types: bool
    head_count: int
    gelu_approximation: str
    attention_dropout: float
    hidden_dropout: float
    output_dropout: float
    compute_position_bias: Callable[[Tensor], Tensor] | None
    """MPNet's relative bias: from any (1, length) tensor to (1, heads, length, length)."""

    def list_linear_groups(self) -> list[LinearGroup]:
        """Return each distinct group once."""
        groups = [self.embedding_projection] if self.embedding_projection else []
        for layer in self.layers:
            groups += [layer.qkv, layer.attention_output, layer.feed_forward_input, layer.feed_forward_output]
        return list(dict.fromkeys(groups))


def find_encoder_modules(model: Any) -> EncoderModules | None:
    """Return None for a model that must run its own forward pass."""
    config = model.config
    has_one_layer_group = getattr(config, "num_hidden_groups", 1) * getattr(config, "inner_group_num", 1) == 1
    if (
        config.model_type not in _PATHS_BY_FAMILY
        or config.hidden_act not in _GELU_APPROXIMATIONS
        or getattr(config, "is_decoder", False)
        or not has_one_layer_group
    ):
        return None
    is_albert = config.model_type == "albert"
    blocks = model.encoder.albert_layer_groups[0].albert_layers if is_albert else model.encoder.layer
    layers = [_find_layer_modules(block, _PATHS_BY_FAMILY[config.model_type]) for block in blocks]
    return EncoderModules(
        embeddings=model.embeddings,
        embedding_projection=(model.encoder.embedding_hidden_mapping_in,) if is_albert else (),
        layers=layers * config.num_hidden_layers if is_albert else layers,
        uses_token_types=uses_token_types(model),
        head_count=config.num_attention_heads,
        gelu_approximation=_GELU_APPROXIMATIONS[config.hidden_act],
        attention_dropout=config.attention_probs_dropout_prob,
        hidden_dropout=config.hidden_dropout_prob,
        output_dropout=0.0 if is_albert else config.hidden_dropout_prob,
        compute_position_bias=getattr(model.encoder, "compute_position_bias", None),
    )


def _find_layer_modules(block: nn.Module, paths: str) -> LayerModules:
    query, key, value, attention_output, attention_norm, up, down, output_norm = attrgetter(*paths.split())(block)
    return LayerModules((query, key, value), (attention_output,), attention_norm, (up,), (down,), output_norm)


def get_position_offset(model: Any) -> int:
    """Return the position id of a text's first token. RoBERTa and MPNet start after their padding index."""
    position_embeddings = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding_index = getattr(position_embeddings, "padding_idx", None)
    return 0 if padding_index is None else padding_index + 1


def uses_token_types(model: Any) -> bool:
    return getattr(model.config, "type_vocab_size", 0) > 1


def find_upper_modules(model: Any, frozen_layer_count: int) -> list[nn.Module]:
    """Return the layers above the lowest `frozen_layer_count`, and any final norm."""
    if model.config.model_type == "albert" and find_encoder_modules(model):
        return [model.encoder.albert_layer_groups]
    for parent in model.modules():
        children = list(parent.children())
        for index, child in enumerate(children):
            if isinstance(child, nn.ModuleList) and len(child) == model.config.num_hidden_layers:
                final_norms = [module for module in children[index:] if type(module).__name__.endswith("Norm")]
                return [*child[frozen_layer_count:], *final_norms]
    raise OtnnError(
        f"Cannot identify the layers of this {model.config.model_type} encoder for train.freeze={frozen_layer_count}. "
        "Use 0 or 'all'."
    )
