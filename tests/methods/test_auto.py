"""The behavior of `auto` beyond the contract of every method."""

from dataclasses import replace

import numpy as np
import pytest
import synthetic_corpora
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from training_helpers import create_spec, create_task, train_run

import otnn
from otnn.corpora.merging import merge_corpora
from otnn.corpora.transfer_data import TransferData
from otnn.methods.auto import iterate_weighted_encoders
from otnn.storage.cache import ArtifactCache
from otnn.training.averaging import average_state_dicts, clone_state_dict

THREE_CLASSES = tuple(synthetic_corpora.CLASS_WORDS)


def create_data_with_sources(*sources, noise=0.0):
    target = synthetic_corpora.create_corpus("small", 200, 2, noise=noise)
    return TransferData.split(merge_corpora(sources), target, None, 0)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=5).filter(lambda weights: sum(weights) > 0.01))
def test_average_state_dicts_equals_weighted_mean(weights):
    values = np.random.default_rng(0).normal(size=(len(weights), 3))
    states = [{"trained": torch.tensor(row), "frozen": torch.tensor(0.1), "count": torch.tensor(7)} for row in values]
    mean = average_state_dicts(zip(states, weights, strict=True))
    assert mean["trained"].numpy() == pytest.approx(np.average(values, axis=0, weights=weights))
    assert mean["frozen"].equal(states[0]["frozen"])
    assert mean["count"] == 7


def test_auto_averages_cached_source_encoders_and_pretrained_encoder_equally(tmp_path, encoder):
    sources = [
        synthetic_corpora.create_corpus("big", 240, 1),
        synthetic_corpora.create_corpus("other", 90, 7, THREE_CLASSES),
    ]
    for source in sources:
        train_run(tmp_path, encoder, "auto", create_data_with_sources(source))
    task = create_task(tmp_path, encoder, "auto", create_data_with_sources(*sources))
    pretrained_state = clone_state_dict(task.encoder)
    averaged_state = average_state_dicts(iterate_weighted_encoders(task))

    stage_entries = ArtifactCache(tmp_path).list_entries("stages")
    first_state, second_state = (load_file(entry / "weights") for entry in stage_entries)
    changed_names = [name for name, value in averaged_state.items() if not value.equal(pretrained_state[name])]
    assert len(changed_names) > 10
    for name in changed_names:
        expected = (pretrained_state[name] + first_state[f"encoder.{name}"] + second_state[f"encoder.{name}"]) / 3
        assert torch.allclose(averaged_state[name], expected, atol=1e-6)


def test_auto_with_zero_source_share_equals_run_without_source(tmp_path, encoder, data):
    overrides = {"auto.source_share": 0}
    spec_with_source = create_spec(tmp_path, encoder, "auto", data, overrides)
    spec_without_source = create_spec(tmp_path, encoder, "auto", data.without_source, overrides)
    assert spec_with_source.key == spec_without_source.key

    run_without_source = train_run(tmp_path, encoder, "auto", data.without_source)
    zero_share_run = train_run(tmp_path, encoder, "auto", data, overrides)
    assert run_without_source.read_scored_rows("test").equals(zero_share_run.read_scored_rows("test"))
    assert not ArtifactCache(tmp_path).list_entries("stages")


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_auto_with_swapped_source_labels_is_no_worse_than_without_source(noise, tmp_path, encoder):
    source = synthetic_corpora.create_corpus("big", 240, 1)
    swapped_source = replace(source, rows=source.rows.assign(label=1 - source.rows["label"]))
    data = create_data_with_sources(swapped_source, noise=noise)
    swapped_run = train_run(tmp_path, encoder, "auto", data)
    baseline_run = train_run(tmp_path, encoder, "auto", data.without_source)

    assert swapped_run.metrics.notes["source_steps"] > 0
    assert "source_steps" not in baseline_run.metrics.notes
    assert swapped_run.metrics.test["macro_f1"] >= baseline_run.metrics.test["macro_f1"] - 0.03
    assert swapped_run.metrics.test["macro_f1"] > 0.9 - noise


def test_auto_reports_validation_scores_from_before_refit(tmp_path, encoder):
    data = synthetic_corpora.create_transfer_data(noise=0.3)
    refit_run = train_run(tmp_path, encoder, "auto", data, {"auto.refit": True, "split.out_of_fold": False})
    plain_run = train_run(tmp_path, encoder, "auto", data, {"auto.refit": False})

    assert refit_run.read_scored_rows("validation").equals(plain_run.read_scored_rows("validation"))
    assert not refit_run.read_scored_rows("test").equals(plain_run.read_scored_rows("test"))
    step_count = refit_run.metrics.step_count
    assert step_count == plain_run.metrics.step_count + refit_run.metrics.notes["refit_steps"]
    assert refit_run.read_history()["step"].tolist() == list(range(1, step_count + 1))
    refit_notice = "refitted with its validation rows"
    assert refit_notice in (refit_run.model_directory / "README.md").read_text()
    assert refit_notice not in (plain_run.model_directory / "README.md").read_text()


@pytest.mark.parametrize("refit", [False, True])
def test_auto_weights_depend_on_validation_labels_only_with_refit(refit, tmp_path, encoder, data):
    rows = data.target.rows
    flipped_rows = rows.assign(label=rows["label"].where(rows["part"] != "validation", 1 - rows["label"]))
    flipped_data = replace(data, target=replace(data.target, rows=flipped_rows))
    texts = data.get_rows("test")["text"].tolist()

    def compute_logits(training_data):
        run = train_run(tmp_path, encoder, "auto", training_data, {"auto.refit": refit})
        return otnn.load(run.model_directory, "cpu", "fp32").scorer.score(texts).logits

    assert np.array_equal(compute_logits(data), compute_logits(flipped_data)) != refit


def test_auto_on_large_target_skips_refit_and_respects_max_steps(tmp_path, encoder):
    data = TransferData.split(None, synthetic_corpora.create_corpus("large", 3600, 3), None, 0)
    metrics = train_run(tmp_path, encoder, "auto", data, {"train.max_steps": 7}).metrics
    assert metrics.step_count == 7
    assert "refit_steps" not in metrics.notes


def test_auto_threshold_follows_its_setting_unless_recall_goal_is_set(tmp_path, encoder):
    data = synthetic_corpora.create_transfer_data(noise=0.6)

    def compute_threshold(overrides):
        run = train_run(tmp_path, encoder, "auto", data, overrides)
        return otnn.load(run.model_directory).decision.threshold

    thresholds = {goal: compute_threshold({"auto.threshold": goal}) for goal in ("f1", "both", "macro_f1")}
    assert thresholds["f1"] <= thresholds["both"] <= thresholds["macro_f1"]
    assert thresholds["f1"] < thresholds["macro_f1"]
    assert compute_threshold({"decision.recall": 1.0}) < thresholds["f1"]
