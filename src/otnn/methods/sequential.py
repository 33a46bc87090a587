"""Seq-FT and ALBERT-DA (Singh and Li 2021): train on the source, then on the target."""

from dataclasses import replace

import numpy as np
import torch

from otnn.core.targets import MultiLabelTarget
from otnn.methods.catalog import METHODS
from otnn.methods.fine_tune import fine_tune_network
from otnn.methods.threshold import create_threshold_finder
from otnn.model.classifier import Classifier
from otnn.training.fitted import Fitted
from otnn.training.source_stage import load_or_train_source_model
from otnn.training.subsets import LabeledSubset
from otnn.training.task import Task


def fit(task: Task, use_source_labels: bool = False, selects_threshold: bool = False) -> Fitted:
    network = after_source(task, use_source_labels)
    fine_tune_network(task, network)
    return Fitted(network, create_threshold_finder(task) if selects_threshold else None)


def after_source(task: Task, use_source_labels: bool = False) -> Classifier:
    """Return a classifier of the target's classes whose encoder has been trained on the source.

    Args:
        task: The method's task.
        use_source_labels: Train on all of the source's own labels and discard that head, as ALBERT-DA does.
            Otherwise the head is kept if the source's classes match the target's.
    """
    keeps_head = task.data.has_matching_source and not use_source_labels
    if use_source_labels:
        subset = select_multilabel_source(task)
    else:
        subset = task.matching_source if keeps_head else task.source
    network = Classifier(task.encoder, subset.classes)
    initial_bias = subset.target_type.compute_initial_bias(subset.labels)
    if initial_bias is not None:
        network.head.bias.data.copy_(torch.from_numpy(initial_bias))
    method_key = ("sequential", METHODS["seq-ft"].version)
    load_or_train_source_model(task.session, task.settings.source_stage, network, subset, method_key)
    return network if keeps_head else Classifier(task.encoder, task.train.classes)


def select_multilabel_source(task: Task) -> LabeledSubset:
    """Return the source with one 0/1 column per flag if it has flags, and no more clean rows than flagged ones."""
    corpus, subset = task.data.source_corpus, task.source
    if not corpus.flags:
        return subset
    flags = corpus.rows[list(corpus.flags)].to_numpy(np.float32)[subset.indices]
    flagged_indices = np.flatnonzero(flags.any(axis=1))
    clean_indices = np.flatnonzero(~flags.any(axis=1))
    sampled_clean_indices = np.random.default_rng(task.seed).permutation(clean_indices)[: len(flagged_indices)]
    multilabel_subset = replace(subset, labels=flags, target_type=MultiLabelTarget(len(corpus.flags)))
    return multilabel_subset[np.union1d(flagged_indices, sampled_clean_indices)]
