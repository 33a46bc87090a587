"""The cross-encoder of CE kNN+ (Sarwar et al. 2022), which encodes a text together with each source neighbor."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.numpy import load_file, save_file
from torch import Tensor, nn

from otnn.core.neighbors import find_nearest_neighbors
from otnn.encoder.device import resolve_device_config
from otnn.encoder.encoder import Encoder
from otnn.encoder.tokens import Tokens
from otnn.inference.scorer import LoadOptions, ScorerOutput
from otnn.model.classifier import EncoderNetwork
from otnn.model.sentences import SentenceEncoder
from otnn.storage.files import read_json, write_json

_ATTENTION_WIDTH = 256
_QUERIES_PER_CHUNK = 256


@dataclass(frozen=True)
class ReferenceSet:
    """The source rows among which neighbors are searched."""

    sentence_encoder: SentenceEncoder
    texts: list[str]
    embeddings: np.ndarray


class CrossEncoder(EncoderNetwork):
    kind = "cross-encoder"

    def __init__(self, encoder: Encoder, classes: int, k: int, references: ReferenceSet) -> None:
        attention = nn.Sequential(
            nn.Linear(encoder.width, _ATTENTION_WIDTH, bias=False),
            nn.Tanh(),
            nn.Linear(_ATTENTION_WIDTH, 1, bias=False),
        )
        layers = {
            "agree": nn.Linear(encoder.width, 2),
            "attend": attention,
            "classify": nn.Linear(encoder.width, classes),
        }
        super().__init__(encoder, nn.ModuleDict(layers), classes=classes, k=k)
        self.k = k
        self.references = references

    def tokenize_pairs(self, queries: list[str], neighbor_indices: np.ndarray) -> Tokens:
        """Tokenize `[CLS] query [SEP] neighbor [SEP]` for `neighbor_indices` of shape (queries, k)."""
        repeated_queries = [query for query in queries for _ in range(self.k)]
        neighbor_texts = [self.references.texts[index] for index in neighbor_indices.flat]
        return self.encoder.tokenize(repeated_queries, neighbor_texts)

    def forward(self, pair_vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Return class logits of shape (queries, classes) and agreement logits of shape (queries * k, 2)."""
        vectors_by_query = pair_vectors.unflatten(0, (-1, self.k))
        attention_weights = self.head["attend"](vectors_by_query).softmax(dim=1)
        pooled_vectors = (attention_weights * vectors_by_query).sum(dim=1)
        return self.head["classify"](pooled_vectors), self.head["agree"](pair_vectors)

    @torch.no_grad()
    def infer(self, tokens: Tokens) -> Tensor:
        """Return class logits for the output of `tokenize_pairs`."""
        class_logits, _ = self(self.encoder.embed(tokens))
        return class_logits

    def score_truncated(self, texts: list[str], tokens: Tokens | None = None) -> ScorerOutput:
        embeddings, _ = self.references.sentence_encoder.embed(texts)
        neighbor_indices, _ = find_nearest_neighbors(embeddings, self.references.embeddings, self.k)
        chunks = [slice(start, start + _QUERIES_PER_CHUNK) for start in range(0, len(texts), _QUERIES_PER_CHUNK)]
        logits = torch.cat([self.infer(self.tokenize_pairs(texts[chunk], neighbor_indices[chunk])) for chunk in chunks])
        return ScorerOutput(logits.cpu().numpy(), (tokens or self.tokenizer(texts)).truncated)

    def save(self, directory: Path) -> dict[str, Any]:
        self.references.sentence_encoder.save(directory / "sentences")
        write_json(directory / "source.json", self.references.texts)
        save_file({"vectors": self.references.embeddings}, directory / "source.safetensors")
        return super().save(directory)

    @classmethod
    def load(cls, directory: Path, config: dict[str, Any], options: LoadOptions, **arguments: Any) -> Self:
        references = ReferenceSet(
            SentenceEncoder(directory / "sentences", resolve_device_config(options.device, options.precision)),
            read_json(directory / "source.json"),
            load_file(directory / "source.safetensors")["vectors"],
        )
        return super().load(directory, config, options, references=references)
