"""The base model as a network: the pretrained encoder with the packaged update, and its heads."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from otnn.base.arrays import BaseWeights, TextHashes
from otnn.base.record import HEAD_NAMES, BaseRecord, get_base_directory, read_base_record
from otnn.corpora.base_corpus import BASE_LABELS
from otnn.encoder.device import resolve_device_config
from otnn.encoder.encoder import Encoder
from otnn.encoder.hub import resolve_encoder
from otnn.inference.decision import DecisionRule
from otnn.inference.model import Model
from otnn.inference.scorer import LoadOptions
from otnn.inference.windows import Windowing
from otnn.model.classifier import Classifier
from otnn.text.preprocessing import TextPreprocessor


def load_base_model(options: LoadOptions) -> Model:
    """Return the base model as a binary classifier with categories."""
    record, directory = read_base_record(), get_base_directory()
    encoder = Encoder.load(
        resolve_encoder(record.pinned_encoder, Path.cwd()).directory,
        pooling="mean",
        max_length=record.max_length,
        device_config=resolve_device_config(options.device, options.precision),
    )
    weights = BaseWeights.load(directory)
    encoder.load_state_dict(add_update(encoder.state_dict(), weights.update, record.source_share))
    return create_base_model(encoder, weights, record, frozenset(TextHashes.load(directory).exact))


def create_base_model(
    encoder: Encoder, weights: BaseWeights, record: BaseRecord, training_hashes: frozenset[str]
) -> Model:
    """`encoder` already has the update."""
    network = create_base_network(encoder, weights)
    network.windowing = Windowing.model_validate(record.windowing)
    return Model(
        network,
        TextPreprocessor.from_dict(record.preprocessing),
        BASE_LABELS,
        decision=DecisionRule(0.5),
        training_hashes=training_hashes,
        category_names=HEAD_NAMES[1:],
    )


def create_base_network(encoder: Encoder, weights: BaseWeights) -> Classifier:
    """Return a network whose logit 0 is zero, so that each other logit is the log odds of one of `HEAD_NAMES`."""
    with torch.random.fork_rng(devices=[]):  # The head's initial weights are overwritten.
        network = Classifier(encoder, 1 + len(HEAD_NAMES))
    head_arrays = {"weight": weights.head_weight, "bias": weights.head_bias}
    network.head.load_state_dict(
        {name: torch.from_numpy(np.insert(values, 0, 0, axis=0)) for name, values in head_arrays.items()}
    )
    return network.eval()


def add_update(state: Mapping[str, Tensor], update: Mapping[str, np.ndarray], share: float) -> dict[str, Tensor]:
    """Return `state` plus `share` times `update`."""
    return dict(state) | {
        name: state[name] + share * torch.from_numpy(values).to(state[name].device) for name, values in update.items()
    }
