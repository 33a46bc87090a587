"""Frozen sentence embeddings."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

from otnn.core.arrays import normalize_rows
from otnn.encoder.base_model import adapt_tokenizer
from otnn.encoder.device import DeviceConfig
from otnn.encoder.encoder import Encoder
from otnn.encoder.pretrained import guard_loading, silence_transformers
from otnn.encoder.tokens import Tokenizer, Tokens

MAX_LENGTH = 512
_PACKABLE_MODULE_LISTS = (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])


class SentenceEncoder:
    """A sentence-transformers model, or any encoder with mean pooling, that returns unit vectors.

    A transformer followed by `cls` or `mean` pooling runs on `Encoder`; other models run in sentence-transformers.
    """

    def __init__(self, directory: Path, device_config: DeviceConfig, text_prefix: str | None = None) -> None:
        """`text_prefix` is that of a pretrained model's snapshot. None, for a stored model, keeps its tokenizer."""
        from sentence_transformers import SentenceTransformer  # Takes seconds to import.

        with guard_loading(directory):
            self._model = SentenceTransformer(str(directory), device=str(device_config.device), local_files_only=True)
        if text_prefix is not None:
            self._model[0].processor = adapt_tokenizer(self._model.tokenizer, text_prefix)
        self._model.eval()
        self._model.max_seq_length = min(self._model.max_seq_length, MAX_LENGTH)
        self._encoder = self._create_encoder(device_config)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        if self._encoder is None:
            return Tokenizer(self._model.tokenizer, self._model.max_seq_length)
        return self._encoder.fast_tokenizer

    def _create_encoder(self, device_config: DeviceConfig) -> Encoder | None:
        if [type(module).__name__ for module in self._model] not in _PACKABLE_MODULE_LISTS:
            return None
        transformer, pooling = self._model[0], self._model[1].pooling_mode
        if pooling not in ("cls", "mean") or self._model.default_prompt_name or transformer.do_lower_case:
            return None
        return Encoder(
            transformer.auto_model,
            transformer.tokenizer,
            pooling=pooling,
            max_length=self._model.max_seq_length,
            device_config=device_config,
        )

    def embed(
        self, texts: list[str], on_progress: Callable[[int], None] | None = None, tokens: Tokens | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return unit vectors of shape (texts, width), and whether each text was truncated.

        `tokens` is `tokenizer(texts)`, if that has been computed.
        """
        if self._encoder is None:
            lengths = np.array([len(ids) for ids in self._model.tokenizer(texts, verbose=False)["input_ids"]])
            return normalize_rows(self._model.encode(texts)), lengths > self._model.max_seq_length
        tokens = tokens or self.tokenizer(texts)
        return normalize_rows(self._encoder.embed(tokens, on_progress).cpu().numpy()), tokens.truncated

    def save(self, directory: Path) -> None:
        with silence_transformers():
            self._model.save(str(directory), create_model_card=False)
