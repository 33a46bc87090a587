"""The default: average in the sources, initialize the head by a probe, fine-tune, set a threshold, refit."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Literal

from otnn.base.arrays import BaseWeights
from otnn.base.record import get_base_directory, read_base_record
from otnn.encoder.encoder import Encoder
from otnn.errors import UnsupportedRunError
from otnn.methods.auto_head import initialize_head
from otnn.methods.catalog import METHODS
from otnn.methods.threshold import create_threshold_finder
from otnn.methods.transport import TransportObjective
from otnn.model.base import add_update
from otnn.model.classifier import Classifier
from otnn.training.averaging import StateDict, average_state_dicts, clone_state_dict
from otnn.training.fitted import MAX_SMALL_CORPUS_ROWS, Fitted
from otnn.training.objectives import Objective
from otnn.training.source_stage import load_or_train_source_model
from otnn.training.subsets import LabeledSubset
from otnn.training.task import Task

_MIN_SOURCE_STEPS = 75
_MIN_TARGET_STEPS = 50
_MIN_TARGET_EPOCHS = 3
_SOURCE_LR_MULTIPLIER = 2  # Averaging with the pretrained weights halves the update.


def fit(task: Task, transport: bool = False) -> Fitted:
    settings, session = task.settings.auto, task.session
    if transport:
        task.data.require_matching_source()
    base_weights = _load_base_weights(task) if task.data.starts_from_base else None
    if base_weights:
        initial_state = add_update(clone_state_dict(task.encoder), base_weights.update, settings.source_share)
    else:
        initial_state = average_state_dicts(iterate_weighted_encoders(task))
    network = Classifier(task.encoder, task.train.classes)

    def reset_network(subset: LabeledSubset) -> Objective:
        """Reset `network` to its initialization for `subset`, and return the objective on that subset."""
        network.encoder.load_state_dict(initial_state)
        _freeze_layers(task.encoder, task.settings.train.freeze)
        session.reset_seed()
        network.head.reset_parameters()
        if settings.probe:
            with session.measure_time():
                initialize_head(task, network, subset, base_weights.head_weight if base_weights else None)
        if transport:
            return TransportObjective(task, network, subset, preselect=False, transport="neighbors", source_loss=False)
        return session.create_supervised_objective(network, subset)

    def count_target_epochs(subset: LabeledSubset) -> int:
        return min(task.settings.train.epochs, _count_epochs(task, subset, _MIN_TARGET_EPOCHS, _MIN_TARGET_STEPS))

    def refit_network() -> None:
        first_state = clone_state_dict(network)
        session.refit(network, reset_network(task.labelled), count_target_epochs(task.labelled))
        network.load_state_dict(average_state_dicts([(first_state, 1), (network.state_dict(), 1)]))

    infer_validation = partial(network.infer, task.tokens(task.validation))
    session.fit(
        network, reset_network(task.train), infer_validation, keep_last=True, epochs=count_target_epochs(task.train)
    )

    find_threshold = create_threshold_finder(task)
    should_refit = settings.refit and len(task.train) <= MAX_SMALL_CORPUS_ROWS
    return Fitted(
        network, find_threshold, refit_network if should_refit else None, network.head if settings.refit else None
    )


def iterate_weighted_encoders(task: Task) -> Iterator[tuple[StateDict, float]]:
    """Yield the pretrained encoder, then that encoder trained on each source alone, with their averaging weights."""
    source_weight, stage_settings = task.settings.auto.source_share, task.settings.source_stage
    pretrained_state = clone_state_dict(task.encoder)
    yield pretrained_state, 1 - source_weight
    if not source_weight:
        return
    for subset in task.sources:
        task.encoder.load_state_dict(pretrained_state)
        _freeze_layers(task.encoder, 0)
        task.session.reset_seed()
        network = Classifier(task.encoder, subset.classes)
        overrides = {
            "epochs": _count_epochs(task, subset, stage_settings.epochs, _MIN_SOURCE_STEPS),
            "learning_rate": _SOURCE_LR_MULTIPLIER * stage_settings.learning_rate,
        }
        method_key = ("auto", METHODS["auto"].version)
        load_or_train_source_model(
            task.session, stage_settings.model_copy(update=overrides), network, subset, method_key
        )
        yield task.encoder.state_dict(), source_weight


def _load_base_weights(task: Task) -> BaseWeights:
    record, train_settings = read_base_record(), task.settings.train
    if task.features.encoder_snapshot.revision != record.revision or train_settings.pooling != "mean":
        raise UnsupportedRunError(
            f"base needs train.encoder={record.encoder} and train.pooling=mean; got {train_settings.encoder} and "
            f"{train_settings.pooling}. Name a corpus as the source."
        )
    return BaseWeights.load(get_base_directory())


def _count_epochs(task: Task, subset: LabeledSubset, min_epochs: int, min_steps: int) -> int:
    steps_per_epoch = math.ceil(len(subset) / task.settings.train.batch_size)
    return max(min_epochs, math.ceil(min_steps / steps_per_epoch))


def _freeze_layers(encoder: Encoder, layer_count: int | Literal["all"]) -> None:
    """Also freeze the word embeddings: a few hundred texts use few of them, and they are half of a small encoder."""
    encoder.freeze(layer_count)
    encoder.model.get_input_embeddings().requires_grad_(False)
