"""A pretrained model that training starts from: the check that otnn can use it, and what its tokenizer must add."""

from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from tokenizers import Encoding, Tokenizer
from tokenizers.processors import TemplateProcessing
from transformers import PreTrainedTokenizerFast

from otnn.encoder.families import find_encoder_modules
from otnn.encoder.hub import EncoderSnapshot
from otnn.encoder.pretrained import load_pretrained, silence_transformers
from otnn.errors import OtnnError

_PROBE_TOKEN_IDS = [[5] * 8, [5] + [6] * 7]
"""Two sequences that share only their first token."""
_PREFIX_PIECE = "prefix"


def load_base_model(snapshot: EncoderSnapshot, pooling: str = "mean") -> tuple[Any, Any]:
    """Return the model and the adapted tokenizer of `snapshot`.

    Raises:
        OtnnError: Its files are damaged, otnn does not support its kind, or `pooling` would ignore the text.
    """
    model, tokenizer = load_pretrained(snapshot.directory)
    if not tokenizer.is_fast:
        raise OtnnError(
            f"The encoder in {snapshot.directory} uses {type(tokenizer).__name__}, which has no implementation in the "
            "tokenizers library. otnn needs one: choose another encoder."
        )
    if find_encoder_modules(model) is None:
        _validate_forward_pass(model, pooling, snapshot.directory)
    return model, adapt_tokenizer(tokenizer, snapshot.text_prefix)


def _validate_forward_pass(model: Any, pooling: str, directory: Path) -> None:
    description = f"The {model.config.model_type} model in {directory}"
    token_ids = torch.tensor(_PROBE_TOKEN_IDS)
    try:
        with torch.no_grad(), silence_transformers():
            first_states = model(input_ids=token_ids, attention_mask=torch.ones_like(token_ids))[0][:, 0]
    except (ValueError, TypeError, AttributeError) as error:
        raise OtnnError(f"{description} needs more inputs than a text ({error}). Choose a text encoder.") from error
    if pooling == "cls" and torch.allclose(first_states[0], first_states[1], atol=1e-5):
        raise OtnnError(
            f"{description} is a decoder, whose first token does not attend to the rest of the text. "
            "Set train.pooling to mean, not cls."
        )


def adapt_tokenizer(tokenizer: Any, text_prefix: str) -> Any:
    """Return a tokenizer that has a padding token, and that puts `text_prefix` before each text or pair, once.

    The prefix becomes part of the special-token template. So it survives truncation, and is saved with the tokenizer.
    """
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    template_ids = tokenizer.encode("")
    if not template_ids:  # GPT-2's tokenizer, for one, would give an empty text no token to pool.
        text_prefix = text_prefix or tokenizer.bos_token or tokenizer.pad_token
    if set(tokenizer.encode(text_prefix, add_special_tokens=False)) <= set(template_ids):
        return tokenizer
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.no_padding()
    prefix = backend.encode(text_prefix, add_special_tokens=False)
    pair = backend.encode("a", "b")
    special_tokens: list[Any] = [{"id": _PREFIX_PIECE, "ids": prefix.ids, "tokens": prefix.tokens}]
    special_tokens += [(token, backend.token_to_id(token)) for token in set(pair.tokens)]
    backend.post_processor = TemplateProcessing(
        single=_build_prefixed_template(backend.encode("a")),
        pair=_build_prefixed_template(pair),
        special_tokens=special_tokens,
    )
    # A model's own tokenizer class would restore its standard template when it is loaded.
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_input_names=tokenizer.model_input_names,
        model_max_length=tokenizer.model_max_length,
        **tokenizer.special_tokens_map,
    )


def _build_prefixed_template(example: Encoding) -> list[str]:
    """Return the template that produced `example`, with the prefix before the first text."""
    pieces = []
    positions = zip(example.sequence_ids, example.tokens, example.type_ids, strict=True)
    for sequence_index, group in groupby(positions, key=lambda position: position[0]):
        _, tokens, type_ids = zip(*group, strict=True)
        if sequence_index is None:
            pieces += [f"{token}:{type_id}" for token, type_id in zip(tokens, type_ids, strict=True)]
        else:
            names = (_PREFIX_PIECE, "$A") if sequence_index == 0 else ("$B",)
            pieces += [f"{name}:{type_ids[0]}" for name in names]
    return pieces
