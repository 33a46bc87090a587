"""The interface between the packed forward pass and a device."""

from typing import Any, Protocol

from torch import Tensor, nn

from otnn.encoder.families import EncoderModules
from otnn.encoder.kernels import KernelLookup
from otnn.encoder.tokens import Tokens


class Attention(Protocol):
    def __call__(self, qkv: Tensor, first_token_only: bool) -> Tensor:
        """Map (tokens, 3 * width) to (tokens, width), or to (texts, width) for each text's first token."""


class Backend(Protocol):
    """Each backend has its own layout type: a named tuple of arrays whose `inputs` has shape (3, tokens).

    The three rows of `inputs` are token ids, token type ids and position ids.
    """

    supports_int8: bool
    narrows_last_layer: bool
    """Whether `cls` pooling computes the last layer only at the layout's `first_token_indices`."""

    def build_layout(self, tokens: Tokens, position_offset: int, static: bool) -> Any:
        """Arrange `tokens` on the host. With `static`, array shapes come from a few buckets."""

    def create_attention(self, layout: Any, modules: EncoderModules, dropout_rate: float) -> Attention:
        """Build the masks of one forward pass, which all layers share."""

    def create_training_kernels(self, modules: EncoderModules) -> KernelLookup:
        """Return differentiable kernels for one forward pass."""

    def create_inference_kernels(self, modules: EncoderModules, int8: bool) -> KernelLookup:
        """Return kernels on copies of the weights, valid until a weight changes."""

    def look_up_embeddings(self, table: nn.Embedding, ids: Tensor) -> Tensor: ...

    def apply_dropout(self, inputs: Tensor, rate: float) -> Tensor:
        """Apply dropout to a value that is then added to the fp32 residual stream."""

    def pool(self, states: Tensor, layout: Any, pooling: str) -> Tensor:
        """Reduce the last layer's output to (texts, width)."""
