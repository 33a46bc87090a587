"""Fine-tuning loops to compare. Each runs passes over fixed batches, and calls back after every pass."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.fine_tuning import create_sequential_objective
from benchmarks.workload import BATCH_SIZE, MAX_LENGTH, split_into_batches
from otnn.encoder.device import resolve_device_config
from otnn.encoder.encoder import Encoder
from otnn.model.classifier import Classifier
from otnn.settings.schema import TrainSettings
from otnn.training.trainer import Trainer, TrainerConfig

LEARNING_RATE = 2e-5


class OtnnLoop:
    """otnn's trainer. Its time includes laying out each batch on the host."""

    def __init__(self, encoder_directory: Path, cuda_graphs: bool) -> None:
        device_config = resolve_device_config("cuda")
        encoder = Encoder.load(encoder_directory, pooling="cls", max_length=MAX_LENGTH, device_config=device_config)
        self._network = Classifier(encoder, 2)
        self._cuda_graphs = cuda_graphs

    def run_passes(self, texts: list[str], pass_count: int, on_pass_end: Callable[[], None]) -> None:
        network = self._network
        objective = create_sequential_objective(network, network.encoder.tokenize(texts), self._cuda_graphs)

        def report_progress(title: str, done_count: int, total_count: int | None) -> None:
            if done_count % objective.steps_per_epoch == 0:
                on_pass_end()

        settings = TrainSettings(epochs=pass_count, max_steps=None, learning_rate=LEARNING_RATE)
        with TemporaryDirectory() as directory:
            checkpoint_path = Path(directory) / "checkpoint"
            config = TrainerConfig(
                "", settings, 0, network.encoder.device_config, checkpoint_path, progress=report_progress
            )
            Trainer(config, network, objective).train()


class TransformersLoop:
    """transformers with autocast and fused AdamW. Its batches are padded and pinned before the clock starts."""

    def __init__(self, encoder_directory: Path, compile_mode: str | None = None, pad_to_max: bool = False) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(encoder_directory)
        self._dtype = resolve_device_config("cuda").dtype
        model = (
            AutoModelForSequenceClassification.from_pretrained(encoder_directory, dtype=torch.float32).cuda().train()
        )
        self._optimizer = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE, fused=True)
        self._model = torch.compile(model, mode=compile_mode) if compile_mode else model
        self._has_dynamic_length = bool(compile_mode) and not pad_to_max
        self._padding = "max_length" if pad_to_max else "longest"

    def run_passes(self, texts: list[str], pass_count: int, on_pass_end: Callable[[], None]) -> None:
        batches = [self._pad_batch(batch) for batch in split_into_batches(texts)]
        labels = torch.arange(BATCH_SIZE, device="cuda") % 2
        for _ in range(pass_count):
            for batch in batches:
                inputs = {name: tensor.cuda(non_blocking=True) for name, tensor in batch.items()}
                if self._has_dynamic_length:
                    for tensor in inputs.values():
                        torch._dynamo.maybe_mark_dynamic(tensor, 1)
                with torch.autocast("cuda", self._dtype, enabled=self._dtype != torch.float32):
                    loss = self._model(**inputs, labels=labels).loss
                loss.backward()
                self._optimizer.step()
                self._optimizer.zero_grad()
            on_pass_end()

    def _pad_batch(self, texts: list[str]) -> dict[str, torch.Tensor]:
        batch = self._tokenizer(
            texts,
            padding=self._padding,
            pad_to_multiple_of=8,
            truncation=True,
            max_length=MAX_LENGTH,
            return_tensors="pt",
        )
        return {name: tensor.pin_memory() for name, tensor in batch.items()}


CONTENDERS = {
    "otnn": partial(OtnnLoop, cuda_graphs=True),
    "otnn-eager": partial(OtnnLoop, cuda_graphs=False),
    "eager": TransformersLoop,
    "compile": partial(TransformersLoop, compile_mode="default"),
    "reduce-overhead": partial(TransformersLoop, compile_mode="reduce-overhead"),
    "reduce-overhead-128": partial(TransformersLoop, compile_mode="reduce-overhead", pad_to_max=True),
    "max-autotune": partial(TransformersLoop, compile_mode="max-autotune"),
    "max-autotune-128": partial(TransformersLoop, compile_mode="max-autotune", pad_to_max=True),
}
SLOW_CONTENDERS = ("max-autotune", "max-autotune-128")
"""They take minutes to compile, so they run only on request."""
