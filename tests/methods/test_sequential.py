"""The two-stage methods: seq-ft, albert-da and pretrand."""

from dataclasses import replace

import numpy as np
import pytest
import synthetic_corpora
import torch
from safetensors.torch import load_file
from tiny_models import create_encoder
from training_helpers import create_task, train_run

import otnn
from otnn.corpora.transfer_data import TransferData
from otnn.inference.decision import find_f1_threshold
from otnn.methods.sequential import after_source, select_multilabel_source
from otnn.model.pretrand import PretRandNetwork
from otnn.settings.keys import flatten_settings
from otnn.settings.presets import get_preset_values
from otnn.storage.cache import ArtifactCache

FLAGS = ("idiot", "loser")


@pytest.fixture(scope="module")
def multilabel_source():
    """A corpus in which a quarter of the rows have one or both of `FLAGS`."""
    corpus = synthetic_corpora.create_corpus("big", 240, 1, shares=(3, 1))
    flag_columns = {word: corpus.rows["text"].str.contains(word).astype(int) for word in FLAGS}
    return replace(corpus, rows=corpus.rows.assign(**flag_columns), flags=FLAGS)


@pytest.fixture(scope="module")
def multilabel_data(multilabel_source):
    return TransferData.split(multilabel_source, synthetic_corpora.create_corpus("small", 200, 2), None, 0)


def test_select_multilabel_source_balances_flagged_and_clean_rows(tmp_path, encoder, multilabel_data):
    subset = select_multilabel_source(create_task(tmp_path, encoder, "albert-da", multilabel_data))
    flagged_count = multilabel_data.source.rows[list(FLAGS)].any(axis=1).sum()
    assert subset.labels.shape == (2 * flagged_count, len(FLAGS))
    assert subset.labels.any(axis=1).sum() == flagged_count


@pytest.mark.parametrize(("use_source_labels", "expected"), [(False, []), (True, ["head.bias", "head.weight"])])
def test_after_source_replaces_head_only_with_source_labels(use_source_labels, expected, tmp_path, encoder, data):
    state = after_source(create_task(tmp_path, encoder, "seq-ft", data), use_source_labels).state_dict()
    (stage_entry,) = ArtifactCache(tmp_path).list_entries("stages")
    cached_state = load_file(stage_entry / "weights")
    assert sorted(name for name, value in cached_state.items() if not value.equal(state[name])) == expected


def test_source_stage_is_shared_across_targets_and_target_settings(tmp_path, encoder, multilabel_source):
    binary_target = synthetic_corpora.create_corpus("a", 100, 5)
    multiclass_target = synthetic_corpora.create_corpus("b", 120, 6, tuple(synthetic_corpora.CLASS_WORDS))
    for target, overrides in [(binary_target, {}), (multiclass_target, {"train.epochs": 1})]:
        data = TransferData.split(multilabel_source, target, None, 0)
        run = train_run(tmp_path, encoder, "albert-da", data, overrides)
        assert run.metrics.notes["source_steps"] > 0
    assert len(ArtifactCache(tmp_path).list_entries("stages")) == 1


def test_albert_da_trains_with_olid_preset(tmp_path, multilabel_data):
    # As in albert-large-v2: 24 applications of one layer, and embeddings narrower than the hidden states.
    albert = create_encoder(tmp_path / "albert", "albert", synthetic_corpora.WORDS, width=16, layers=24)
    preset_values = flatten_settings(get_preset_values("olid"))
    overrides = {key: value for key, value in preset_values.items() if key.startswith(("train.", "source_"))}
    overrides |= {"train.encoder": str(albert), "train.precision": "fp32"}
    run = train_run(tmp_path, albert, "albert-da", multilabel_data, overrides)

    validation_losses = run.read_history().set_index("step")["validation_loss"].dropna()
    assert len(validation_losses) == 3
    assert run.metrics.best_step == validation_losses.idxmin()
    assert run.settings["cleaning"] == "albert-paper"
    assert run.metrics.notes["source_steps"] % 3 == 0


@pytest.mark.parametrize("branch_index", [0, 1])
def test_pretrand_normalizes_each_branch_before_weighting(branch_index, tmp_path, encoder, data):
    task = create_task(tmp_path, encoder, "pretrand", data)
    network = PretRandNetwork(task.encoder, 3, 4).eval()
    branch_weights = torch.zeros(2, 3)
    branch_weights[branch_index] = 2
    network.head.weights.data = branch_weights
    norms = network.infer(task.tokens(task.validation)).norm(dim=1)
    assert norms.tolist() == pytest.approx([2] * len(task.validation))


def test_albert_da_validates_its_threshold_unless_the_setting_is_null(tmp_path, encoder):
    data, overrides = (
        synthetic_corpora.create_transfer_data(noise=0.3),
        {"source_stage.max_steps": 2, "train.max_steps": 10},
    )
    validated, unvalidated = (
        otnn.load(train_run(tmp_path, encoder, "albert-da", data, overrides | {"auto.threshold": goal}).directory)
        for goal in ("macro_f1", None)
    )
    assert validated.decision.threshold == find_f1_threshold(np.array(validated.validation.scores), 0.0)
    assert unvalidated.decision.threshold == unvalidated.calibrator.compute_argmax_threshold()
    assert validated.decision != unvalidated.decision
