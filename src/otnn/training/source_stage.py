"""Training on the source alone, cached for all targets that share it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import load_file, save_file
from torch import nn

from otnn.encoder.device import to_device
from otnn.model.classifier import Classifier
from otnn.settings.schema import SourceStageSettings
from otnn.storage.files import read_json, write_json
from otnn.storage.hashing import hash_values
from otnn.storage.versions import get_training_versions
from otnn.training.losses import compute_classification_loss
from otnn.training.session import TrainingSession
from otnn.training.subsets import LabeledSubset
from otnn.training.trainer import Trainer, TrainerConfig, TrainingHistory

# The source stage overrides or ignores these, or its key has their resolved values.
_EXCLUDED_TRAIN_SETTINGS = {
    "encoder",
    "epochs",
    "max_steps",
    "learning_rate",
    "freeze",
    "select",
    "device",
    "precision",
}


def load_or_train_source_model(
    session: TrainingSession,
    settings: SourceStageSettings,
    network: nn.Module,
    subset: LabeledSubset,
    method_key: object,
    train: Callable[[TrainerConfig], TrainingHistory] | None = None,
) -> None:
    """Load into `network` the weights that training on `subset` gives it, from the cache if they are there.

    Args:
        session: Supplies the seed, the encoder and the `train` settings.
        settings: The source stage's settings.
        network: The module to train, in its initial state.
        subset: The source rows.
        method_key: JSON for anything else that the result depends on, including the method's version.
        train: Trains `network`. By default it is supervised, and `network` is a `Classifier`.
    """
    cache = session.context.cache
    key = hash_values(
        method_key,
        subset.key,
        session.seed,
        session.features.encoder_snapshot.revision,
        str(session.features.device_config.spec),
        session.settings.model_dump(exclude=_EXCLUDED_TRAIN_SETTINGS),
        settings.model_dump(),
        get_training_versions(),
    )

    def build(directory: Path) -> None:
        config = session.create_trainer_config(
            f"Training on {subset.corpus_texts.corpus_name}",
            cache.get_scratch_directory("stages", key),
            **settings.model_dump(exclude={"holdout"}),
        )
        history = train(config) if train else _train_supervised(session, network, subset, settings.holdout, config)
        save_file({name: value.cpu().clone() for name, value in network.state_dict().items()}, directory / "weights")
        write_json(directory / "notes.json", {"source_steps": history.step_count, "source_seconds": history.seconds})

    entry = cache.get_or_build("stages", key, build)
    network.load_state_dict(load_file(entry / "weights"))
    for name, value in read_json(entry / "notes.json").items():
        session.notes[name] = session.notes.get(name, 0) + value
    session.reset_seed()


def _train_supervised(
    session: TrainingSession, network: Any, subset: LabeledSubset, holdout_fraction: float, config: TrainerConfig
) -> TrainingHistory:
    assert isinstance(network, Classifier)
    order = np.random.default_rng(session.seed).permutation(len(subset))
    holdout_count = int(holdout_fraction * len(subset))
    holdout = subset[np.sort(order[:holdout_count])]
    training_subset = subset[np.sort(order[holdout_count:])]
    holdout_tokens = session.features.get_tokens(holdout)

    def validate(step: int) -> tuple[float, float]:
        targets = (holdout.labels, session.compute_class_weights(training_subset))
        labels, class_weights = to_device(targets, network.encoder.device)
        loss = compute_classification_loss(network.infer(holdout_tokens), labels, class_weights).item()
        return -loss, loss

    objective = session.create_supervised_objective(network, training_subset)
    return Trainer(config, network, objective, validate if holdout_count else None).train()
