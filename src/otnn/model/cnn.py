"""A convolutional network on word embeddings (Kim 2014)."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from otnn.encoder.device import resolve_device_config, to_device
from otnn.inference.scorer import LoadOptions, Scorer, ScorerOutput
from otnn.inference.vocabulary import PADDING_ID, UNKNOWN_ID, encode_words

_WEIGHTS_FILE = "weights.safetensors"
_KERNEL_SIZES = (3, 4, 5)
_INFERENCE_BATCH_SIZE = 256


class CnnNetwork(nn.Module, Scorer):
    """Convolutions of several kernel sizes, max-pooled over the text."""

    kind = "cnn"
    supports_static_shapes = False

    def __init__(self, vocabulary: np.ndarray, classes: int, width: int, filters: int, max_length: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.max_length = max_length
        self._config = {"classes": classes, "width": width, "filters": filters, "max_length": max_length}
        self.vectors = nn.Embedding(len(vocabulary), width, padding_idx=PADDING_ID)
        with torch.no_grad():
            self.vectors.weight.uniform_(-0.25, 0.25)
            self.vectors.weight[[PADDING_ID, UNKNOWN_ID]] = 0
        self.convolutions = nn.ModuleList(nn.Conv1d(width, filters, size, padding=size - 1) for size in _KERNEL_SIZES)
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(len(_KERNEL_SIZES) * filters, classes))

    def encode_texts(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return padded word ids of shape (texts, max_length), and whether each text was truncated."""
        sequences = [encode_words(text, self.vocabulary) for text in texts]
        word_ids = np.full((len(texts), self.max_length), PADDING_ID)
        for row, sequence in zip(word_ids, sequences, strict=True):
            row[: len(sequence)] = sequence[: self.max_length]
        return word_ids, np.array([len(sequence) > self.max_length for sequence in sequences])

    def prepare_inputs(self, word_ids: np.ndarray, static: bool = False) -> np.ndarray:
        """Trim the padding to one column, so that every text has an all-padding window in any batch."""
        longest_length = int((word_ids != PADDING_ID).sum(axis=1).max())
        return np.pad(word_ids[:, :longest_length], ((0, 0), (0, 1)))

    def forward(self, word_ids: Tensor) -> Tensor:
        embeddings = self.vectors(word_ids).transpose(1, 2)
        features = [convolution(embeddings).amax(dim=2).relu() for convolution in self.convolutions]
        return self.head(torch.cat(features, dim=1))

    @torch.no_grad()
    def infer(self, word_ids: np.ndarray) -> Tensor:
        logits = []
        for start in range(0, len(word_ids), _INFERENCE_BATCH_SIZE):
            inputs = self.prepare_inputs(word_ids[start : start + _INFERENCE_BATCH_SIZE])
            logits.append(self(to_device(inputs, self.vectors.weight.device)))
        return torch.cat(logits)

    def score(self, texts: list[str]) -> ScorerOutput:
        word_ids, truncated = self.encode_texts(texts)
        return ScorerOutput(self.infer(word_ids).cpu().numpy(), truncated)

    def save(self, directory: Path) -> dict[str, Any]:
        save_file({"vocabulary": torch.as_tensor(self.vocabulary), **self.state_dict()}, directory / _WEIGHTS_FILE)
        return self._config

    @classmethod
    def load(cls, directory: Path, config: dict[str, Any], options: LoadOptions) -> Self:
        state = load_file(directory / _WEIGHTS_FILE)
        with torch.random.fork_rng(devices=[]):  # The initial weights are overwritten.
            network = cls(state.pop("vocabulary").numpy(), **config)
        network.load_state_dict(state)
        return network.to(resolve_device_config(options.device, options.precision).device).eval()
