"""One pass over all sources, with every head trained on the labels that each row has."""

from pathlib import Path
from typing import Any, override

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from otnn.encoder.encoder import Encoder
from otnn.encoder.tokens import Tokens
from otnn.model.classifier import Classifier
from otnn.settings.schema import TrainSettings
from otnn.storage.hashing import hash_values
from otnn.training.averaging import StateDict
from otnn.training.batches import Batches
from otnn.training.context import ExecutionContext
from otnn.training.objectives import SupervisedBatch, SupervisedObjective
from otnn.training.trainer import Trainer, TrainerConfig

_SEED = 0


class PartialLabelObjective(SupervisedObjective):
    """Binary cross-entropy, summed over the labels of a row that are not NaN."""

    @override
    def compute_loss(self, network: Any, batch: SupervisedBatch) -> dict[str, Tensor]:
        is_known = ~batch.labels.isnan()
        losses = binary_cross_entropy_with_logits(network(batch.inputs), batch.labels.nan_to_num(), reduction="none")
        return {"loss": (losses * is_known).sum(dim=1).mean()}


def load_or_fine_tune_network(
    encoder: Encoder,
    revision: str,
    tokens: Tokens,
    labels: np.ndarray,
    settings: TrainSettings,
    context: ExecutionContext,
) -> StateDict:
    """Return the state of a `Classifier` trained on `labels` of shape (rows, heads). A killed call resumes."""
    recipe = [settings.learning_rate, settings.batch_size, settings.epochs, settings.max_steps, settings.warmup]
    key = hash_values(revision, recipe, tokens.ids.tolist(), np.nan_to_num(labels, nan=-1).tolist())

    def build(directory: Path) -> None:
        torch.manual_seed(_SEED)
        network = Classifier(encoder.clone(), labels.shape[1])
        base_rates = np.nanmean(labels, axis=0).clip(1e-3, 1 - 1e-3)
        network.head.bias.data.copy_(torch.from_numpy(np.log(base_rates / (1 - base_rates))))
        network.encoder.model.get_input_embeddings().requires_grad_(False)
        batches = Batches((len(labels),), settings.batch_size, _SEED)
        objective = PartialLabelObjective(network, tokens, labels, None, batches, settings.cuda_graphs)
        checkpoint_path = context.cache.get_scratch_directory("base", key) / "trainer.checkpoint"
        config = TrainerConfig(
            "Training base",
            settings,
            _SEED,
            encoder.device_config,
            checkpoint_path,
            context.checkpoint_seconds,
            context.progress,
        )
        Trainer(config, network, objective).train()
        save_file({name: value.cpu().clone() for name, value in network.state_dict().items()}, directory / "weights")

    return load_file(context.cache.get_or_build("base", key, build) / "weights")
