"""Tiny random encoders, built on the spot."""

import string

import torch
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

from otnn.encoder.pretrained import save_pretrained

FAMILIES = ["bert", "albert", "mpnet", "roberta", "distilbert"]
# MPNet assumes that the padding token has id 1.
SPECIAL_TOKENS = {
    "cls_token": "[CLS]",
    "pad_token": "[PAD]",
    "sep_token": "[SEP]",
    "unk_token": "[UNK]",
    "mask_token": "[MASK]",
}


def create_tokenizer(texts, with_types):
    normalizer, pre_tokenizer = normalizers.BertNormalizer(lowercase=True), pre_tokenizers.BertPreTokenizer()
    words = {word for text in texts for word, _ in pre_tokenizer.pre_tokenize_str(normalizer.normalize_str(text))}
    characters = set(string.ascii_lowercase + string.digits + string.punctuation).union(*words)
    pieces = [*SPECIAL_TOKENS.values(), *sorted(words | characters | {f"##{character}" for character in characters})]
    backend = Tokenizer(models.WordPiece({piece: index for index, piece in enumerate(pieces)}, unk_token="[UNK]"))
    backend.normalizer, backend.pre_tokenizer, backend.decoder = normalizer, pre_tokenizer, decoders.WordPiece()
    backend.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]", pair="[CLS] $A [SEP] $B:1 [SEP]:1", special_tokens=[("[CLS]", 0), ("[SEP]", 2)]
    )
    input_names = ["input_ids", "token_type_ids", "attention_mask"] if with_types else ["input_ids", "attention_mask"]
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, model_input_names=input_names, model_max_length=128, **SPECIAL_TOKENS
    )


def create_encoder(directory, family="bert", texts=(), width=32, layers=2, seed=0, **config_overrides):
    """Save a model with 128 positions in `directory`. Its vocabulary has the words of `texts`."""
    tokenizer = create_tokenizer(texts, with_types=family in ("bert", "albert"))
    config_by_family = {
        "albert": {"embedding_size": width // 2, "hidden_dropout_prob": 0.1},
        "mpnet": {"max_position_embeddings": 130},
        "roberta": {"max_position_embeddings": 130, "type_vocab_size": 1},
        "distilbert": {"hidden_dim": 2 * width},
        "t5": {"d_kv": width // 2, "d_ff": 2 * width, "num_decoder_layers": 1},
    }
    common_config = {
        "vocab_size": len(tokenizer),
        "hidden_size": width,
        "intermediate_size": 2 * width,
        "num_hidden_layers": layers,
        "num_attention_heads": 2,
        "max_position_embeddings": 128,
        "pad_token_id": tokenizer.pad_token_id,
    }
    config = AutoConfig.for_model(family, **common_config | config_by_family.get(family, {}) | config_overrides)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        save_pretrained(AutoModel.from_config(config), tokenizer, directory)
    return directory
