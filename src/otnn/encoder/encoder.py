"""The encoder: texts to tokens, and tokens to vectors."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from otnn.encoder.backends.base import Backend
from otnn.encoder.backends.cpu import CpuBackend
from otnn.encoder.backends.cuda import CudaBackend
from otnn.encoder.device import DeviceConfig, to_device
from otnn.encoder.families import find_encoder_modules, find_upper_modules, get_position_offset
from otnn.encoder.kernels import KernelLookup
from otnn.encoder.layout import pad_sequences, split_into_chunks
from otnn.encoder.packed import compute_packed_states
from otnn.encoder.padded import build_padded_layout, compute_padded_states
from otnn.encoder.pretrained import load_pretrained, save_pretrained
from otnn.encoder.tokens import Tokenizer, Tokens
from otnn.errors import OtnnError, build_unknown_name_error

type Pooling = Literal["cls", "mean"]
type Layout = Any
"""A named tuple of arrays from `Encoder.build_layout`, or of tensors after `to_device`."""

# Padded tokens per inference chunk. A CPU is fastest on what fits in its cache.
_CPU_CHUNK_SLOTS = 1536
_GPU_CHUNK_SLOTS = 32768


class Encoder(nn.Module):
    """A transformers model and its tokenizer. It starts in evaluation mode.

    `pooling` reduces the last layer's states to one vector per text: `cls` takes the first token's, `mean` their mean.
    Set `int8` to make `embed` use int8 kernels; it has an effect only if `supports_int8` is true.
    """

    def __init__(
        self, model: Any, tokenizer: Any, *, pooling: Pooling, max_length: int, device_config: DeviceConfig
    ) -> None:
        """Take ownership of `model`: it moves to the device in fp32 and loses its pooler."""
        super().__init__()
        if pooling not in ("cls", "mean"):
            raise build_unknown_name_error("pooling", pooling, ["cls", "mean"])
        if getattr(model, "pooler", None) is not None:
            model.pooler = None
        self.model = model.to(device_config.device, torch.float32)
        self.tokenizer = tokenizer
        self.pooling = pooling
        self.device_config = device_config
        backend_class = CpuBackend if device_config.device.type == "cpu" else CudaBackend
        self.backend: Backend = backend_class(device_config.dtype)
        self.width: int = model.config.hidden_size
        self._position_offset = get_position_offset(model)
        position_count = getattr(model.config, "max_position_embeddings", 0) - self._position_offset
        self.max_length: int = min(max_length, position_count) if position_count > 0 else max_length
        self.int8 = False
        self.fast_tokenizer = Tokenizer(tokenizer, self.max_length)
        self._packed_modules = find_encoder_modules(model)
        self._frozen_layer_count = 0
        self._inference_cache: tuple[object, KernelLookup] | None = None
        self.eval()

    @classmethod
    def load(cls, directory: Path, *, pooling: Pooling, max_length: int, device_config: DeviceConfig) -> Self:
        return cls(*load_pretrained(directory), pooling=pooling, max_length=max_length, device_config=device_config)

    def save(self, directory: Path) -> None:
        save_pretrained(self.model, self.tokenizer, directory)

    def clone(self) -> Self:
        """Return a copy with its own weights. The tokenizers, which are immutable, are shared."""
        return copy.deepcopy(self, {id(shared): shared for shared in (self.tokenizer, self.fast_tokenizer)})

    def __getstate__(self) -> dict[str, Any]:
        """Prepacked weights cannot be copied; a copy builds its own."""
        return super().__getstate__() | {"_inference_cache": None}

    @property
    def device(self) -> torch.device:
        return self.device_config.device

    @property
    def supports_int8(self) -> bool:
        return self._packed_modules is not None and self.backend.supports_int8

    @property
    def supports_static_shapes(self) -> bool:
        return self._packed_modules is not None and isinstance(self.backend, CudaBackend)

    def tokenize(self, texts: Sequence[str], pairs: Sequence[str] | None = None) -> Tokens:
        """Tokenize and truncate. A pair that is too long loses tokens from its longer text first."""
        return self.fast_tokenizer(texts, pairs)

    def build_layout(self, tokens: Tokens, static: bool = False) -> Layout:
        """Arrange a batch on the host. With `static`, which needs `supports_static_shapes`, shapes are bucketed."""
        if self._packed_modules is None:
            return build_padded_layout(self.model, tokens, self.device_config)
        return self.backend.build_layout(tokens, self._position_offset, static)

    def forward(self, batch: Tokens | Layout) -> Tensor:
        """Return differentiable fp32 vectors of shape (texts, width), for tokens or for a layout on the device."""
        if isinstance(batch, Tokens):
            if not len(batch):
                return torch.zeros(0, self.width, device=self.device)
            batch = to_device(self.build_layout(batch), self.device)
        return self._compute_vectors(batch, self._create_training_kernels(), self.training)

    def compute_token_states(self, layout: Layout, lengths: np.ndarray) -> Tensor:
        """Return every token's state, of shape (texts, longest length, width) and padded with zeros."""
        states = self._compute_states(layout, self._create_training_kernels(), self.training, first_token_only=False)
        return pad_sequences(states.index_select(0, layout.token_indices), lengths)

    @torch.no_grad()
    def embed(self, tokens: Tokens, on_progress: Callable[[int], object] | None = None) -> Tensor:
        """Return vectors of shape (texts, width) on the device, without dropout, for any number of texts.

        `on_progress` receives the number of texts done so far.
        """
        vectors = torch.empty(len(tokens), self.width, device=self.device)
        get_kernel = self._get_inference_kernels()
        done_count = 0
        for chunk in split_into_chunks(tokens.lengths, _CPU_CHUNK_SLOTS if vectors.is_cpu else _GPU_CHUNK_SLOTS):
            layout, indices = to_device((self.build_layout(tokens[chunk]), chunk), self.device)
            vectors.index_copy_(0, indices, self._compute_vectors(layout, get_kernel, training=False))
            done_count += len(chunk)
            if on_progress:
                on_progress(done_count)
        return vectors

    def invalidate_inference_weights(self) -> None:
        """Discard the weight copies that `embed` uses.

        Fused optimizers and CUDA graph replays change weights without incrementing their version counters.
        """
        self._inference_cache = None

    def freeze(self, layer_count: int | Literal["all"]) -> None:
        """Freeze the embeddings and the lowest `layer_count` layers; 0 freezes nothing. This undoes earlier calls.

        ALBERT applies one layer's weights at every depth. There the embeddings are frozen and no gradient flows
        through the first `layer_count` applications, while the shared weights still learn from the later ones.
        """
        depth = self.model.config.num_hidden_layers
        frozen_count = depth if layer_count == "all" else layer_count
        if not 0 <= frozen_count <= depth:
            raise OtnnError(
                f"Cannot freeze {layer_count} layers: this encoder has {depth}. "
                f"Set train.freeze to 0 to {depth}, or to 'all'."
            )
        is_partial = 0 < frozen_count < depth
        upper_modules = find_upper_modules(self.model, frozen_count) if is_partial else []
        self.model.requires_grad_(frozen_count == 0)
        for module in upper_modules:
            module.requires_grad_(True)
        self._frozen_layer_count = frozen_count

    def _compute_vectors(self, layout: Layout, get_kernel: KernelLookup | None, training: bool) -> Tensor:
        first_token_only = self.pooling == "cls" and self.backend.narrows_last_layer
        states = self._compute_states(layout, get_kernel, training, first_token_only)
        if self._packed_modules:
            return self.backend.pool(states, layout, self.pooling)
        if self.pooling == "cls":
            return states.index_select(0, layout.first_token_indices)
        lengths = np.array(layout.lengths)
        padded_states = pad_sequences(states.index_select(0, layout.token_indices), lengths)
        return padded_states.sum(1) / to_device(lengths, self.device)[:, None]

    def _compute_states(
        self, layout: Layout, get_kernel: KernelLookup | None, training: bool, first_token_only: bool
    ) -> Tensor:
        if self._packed_modules is None or get_kernel is None:
            return compute_padded_states(self.model, layout, self.device_config, training)
        return compute_packed_states(
            self._packed_modules,
            self.backend,
            layout,
            get_kernel,
            training=training,
            first_token_only=first_token_only,
            frozen_layer_count=self._frozen_layer_count,
        )

    def _create_training_kernels(self) -> KernelLookup | None:
        if self._packed_modules is None:
            return None
        if torch.is_grad_enabled():  # An optimizer step may follow, also outside the trainer.
            self.invalidate_inference_weights()
        return self.backend.create_training_kernels(self._packed_modules)

    def _get_inference_kernels(self) -> KernelLookup | None:
        if self._packed_modules is None:
            return None
        int8 = self.int8 and self.supports_int8
        weights = [linear.weight for group in self._packed_modules.list_linear_groups() for linear in group]
        cache_key = (int8, [(weight.data_ptr(), weight._version) for weight in self.model.parameters()])
        cached = self._inference_cache
        if cached is None or cached[0] != cache_key:
            cached = cache_key, self.backend.create_inference_kernels(self._packed_modules, int8)
        has_pending_step = any(weight.grad is not None for weight in weights)
        self._inference_cache = None if has_pending_step else cached
        return cached[1]
