"""Networks that consist of an encoder and a head."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from otnn.encoder.device import resolve_device_config
from otnn.encoder.encoder import Encoder, Layout
from otnn.encoder.tokens import Tokenizer, Tokens
from otnn.inference.scorer import LoadOptions, ScorerOutput
from otnn.model.windowed import WindowedScorer

_HEAD_FILE = "head.safetensors"


class EncoderNetwork(nn.Module, WindowedScorer):
    """Subclasses put their layers in `head`, and pass the constructor arguments that rebuild it as `head_options`."""

    def __init__(self, encoder: Encoder, head: nn.Module, **head_options: Any) -> None:
        super().__init__()
        self.encoder = encoder
        self.head: Any = head.to(encoder.device)
        self._head_options = head_options

    @abstractmethod
    def infer(self, tokens: Tokens) -> Tensor:
        """Return logits for any number of texts, without gradients."""

    @property
    def tokenizer(self) -> Tokenizer:
        return self.encoder.fast_tokenizer

    def score_truncated(self, texts: list[str], tokens: Tokens | None = None) -> ScorerOutput:
        tokens = tokens or self.tokenizer(texts)
        return ScorerOutput(self.infer(tokens).cpu().numpy(), tokens.truncated)

    def embed(self, texts: list[str]) -> np.ndarray:
        return self.encoder.embed(self.encoder.tokenize(texts)).cpu().numpy()

    def save(self, directory: Path) -> dict[str, Any]:
        self.encoder.save(directory / "encoder")
        save_file({name: value.cpu().clone() for name, value in self.head.state_dict().items()}, directory / _HEAD_FILE)
        return {"pooling": self.encoder.pooling, "max_length": self.encoder.max_length, "options": self._head_options}

    @classmethod
    def load(cls, directory: Path, config: dict[str, Any], options: LoadOptions, **arguments: Any) -> Self:
        encoder = Encoder.load(
            directory / "encoder",
            pooling=config["pooling"],
            max_length=config["max_length"],
            device_config=resolve_device_config(options.device, options.precision),
        )
        with torch.random.fork_rng(devices=[]):  # The head's initial weights are overwritten.
            network = cls(encoder, **config["options"], **arguments)
        network.head.load_state_dict(load_file(directory / _HEAD_FILE))
        return network.eval()


class Classifier(EncoderNetwork):
    """One linear layer on the encoder's vector.

    Args:
        encoder: The encoder, which the classifier shares and does not copy.
        classes: The number of classes.
    """

    kind = "encoder"

    def __init__(self, encoder: Encoder, classes: int) -> None:
        super().__init__(encoder, nn.Linear(encoder.width, classes), classes=classes)

    @property
    def supports_static_shapes(self) -> bool:
        return self.encoder.supports_static_shapes

    def prepare_inputs(self, tokens: Tokens, static: bool = False) -> Layout:
        """Do the host's part of a forward pass. After `to_device`, the result is an input of `forward`."""
        return self.encoder.build_layout(tokens, static)

    def forward(self, inputs: Tokens | Layout) -> Tensor:
        return self.head(self.encoder(inputs))

    @torch.no_grad()
    def infer(self, tokens: Tokens) -> Tensor:
        return self.head(self.encoder.embed(tokens))
