"""The contract of every method, including the project methods in docs/adding-a-method.md."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import synthetic_corpora
from training_helpers import train_run

import otnn
from otnn.methods.catalog import METHODS
from otnn.settings.schema import Settings

DOCUMENTATION_PATH = Path(__file__).parents[2] / "docs" / "adding-a-method.md"
DOCUMENTED_METHODS = ["label-smoothing", "label-smoothing-objective"]
METHOD_NAMES = [*METHODS, *DOCUMENTED_METHODS]
LEARNING_METHODS = [name for name in METHOD_NAMES if name != "constant"]
TRANSFER_METHODS = [name for name, method in METHODS.items() if method.reads_source(Settings())]
METHODS_FOR_ANY_SOURCE_LABELS = ("auto", "auto-best", "seq-ft", "albert-da", "pretrand")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
THREE_CLASSES = ("fine", "abuse", "spam")

PREDICTION_PROGRAM = """
import json, sys, otnn
device, *names = sys.argv[1:]
texts = json.load(sys.stdin)
outputs = {}
for name in names:
    model = otnn.load(f"{name}/model", device, "fp32")
    outputs[name] = [model.predict(texts), model.predict_proba(texts)[:, 1].tolist()]
print(json.dumps(outputs))
assert not {"mlflow", "optuna", "dvc", "dask"} & set(sys.modules)
"""


@pytest.fixture(scope="module")
def trainer(tmp_path_factory, encoder, small_model_overrides):
    """A function that trains a method. Each `cache_name` is a separate project with the documented methods."""
    code_blocks = re.findall(r"```python\n(.*?)```", DOCUMENTATION_PATH.read_text(encoding="utf-8"), re.DOTALL)
    method_files = [block for block in code_blocks if "def fit(task" in block]

    @cache
    def create_project(cache_name):
        directory = tmp_path_factory.mktemp(cache_name)
        (directory / "methods").mkdir()
        for name, source_code in zip(DOCUMENTED_METHODS, method_files, strict=True):
            (directory / "methods" / f"{name}.py").write_text(source_code)
        return directory

    def train_method(name, data, cache_name="first", seed=0, device="cpu"):
        overrides = small_model_overrides | {"train.device": device}
        return train_run(create_project(cache_name), encoder, name, data, overrides, seed)

    return train_method


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", LEARNING_METHODS)
def test_method_learns_task_that_constant_cannot(name, device, trainer, data):
    run = trainer(name, data, device=device)
    assert run.metrics.test["macro_f1"] > 0.85
    assert run.metrics.test["auroc"] > 0.9
    assert run.metrics.constant["test"]["f1"] == trainer("constant", data).metrics.test["f1"]
    assert run.metrics.constant["test"]["macro_f1"] < 0.45
    if "train.device" in run.settings:
        assert run.record.hardware.device.endswith(" cpu") == (device == "cpu")


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_method_is_deterministic_and_independent_of_test_labels(name, trainer, data):
    rows = data.target.rows
    flipped_rows = rows.assign(label=rows["label"].where(rows["part"] != "test", 1 - rows["label"]))
    flipped_data = replace(data, target=replace(data.target, rows=flipped_rows))
    original_run = trainer(name, data)
    flipped_run = trainer(name, flipped_data, cache_name="second")

    original_scores = original_run.read_scored_rows("test")
    flipped_scores = flipped_run.read_scored_rows("test")
    assert (original_scores["label"] != flipped_scores["label"]).all()
    assert original_scores.drop(columns="label").equals(flipped_scores.drop(columns="label"))
    assert original_run.read_scored_rows("validation").equals(flipped_run.read_scored_rows("validation"))


def test_method_scores_depend_on_seed(trainer, data):
    first_scores = trainer("otnn", data).read_scored_rows("test")
    second_scores = trainer("otnn", data, seed=1).read_scored_rows("test")
    assert not first_scores.equals(second_scores)


@pytest.mark.parametrize("device", DEVICES)
def test_saved_model_reproduces_run_scores_in_new_process(device, trainer, data, tmp_path):
    runs = {name: trainer(name, data, device=device) for name in METHOD_NAMES}
    for name, run in runs.items():
        run.copy_to(tmp_path / name)
    process = subprocess.run(
        [sys.executable, "-c", PREDICTION_PROGRAM, device, *runs],
        input=json.dumps(data.get_rows("test")["text"].tolist()),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    outputs = json.loads(process.stdout)
    for name, run in runs.items():
        labels, scores = outputs[name]
        expected = synthetic_corpora.read_csv(run.directory / "predictions.csv")
        assert labels == expected["prediction"].tolist(), name
        assert scores == pytest.approx(expected["score"].tolist(), abs=1e-5), name


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_model_score_is_independent_of_batch(name, trainer, data):
    model = otnn.load(trainer(name, data).directory)
    texts = ["", "idiot w3 thanks", "lovely " * 300, *data.get_rows("test")["text"][:5]]
    unbatched_probabilities = np.concatenate([model.predict_proba([text]) for text in texts])
    assert unbatched_probabilities == pytest.approx(model.predict_proba(texts), abs=0.01)


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_model_directory_has_no_pickle_and_no_target_text(name, trainer, data):
    paths = [path for path in trainer(name, data).model_directory.rglob("*") if path.is_file()]
    assert {path.suffix for path in paths} <= {".json", ".safetensors", ".txt", ".md"}
    stored_bytes = b"".join(path.read_bytes() for path in paths)
    target_only_texts = set(data.target.rows["text"]) - set(data.source.rows["text"])
    assert not [text for text in target_only_texts if text.encode() in stored_bytes]


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_method_supports_three_classes(name, trainer):
    run = trainer(name, synthetic_corpora.create_transfer_data(THREE_CLASSES))
    scores = run.metrics.test
    assert scores["f1"] == scores["macro_f1"]
    if name == "constant":
        assert scores["macro_f1"] < 0.25
    else:
        assert scores["macro_f1"] > 0.75
    predictions = synthetic_corpora.read_csv(run.directory / "predictions.csv")
    max_probabilities = run.read_scored_rows("test")[["p0", "p1", "p2"]].max(axis=1)
    assert predictions["score"].tolist() == pytest.approx(max_probabilities.tolist())


@pytest.mark.parametrize("name", TRANSFER_METHODS)
def test_method_trains_or_is_skipped_when_source_labels_differ(name, trainer):
    result = trainer(name, synthetic_corpora.create_transfer_data(THREE_CLASSES, source_classes=("fine", "abuse")))
    if name in METHODS_FOR_ANY_SOURCE_LABELS:
        assert result.metrics.test["macro_f1"] > 0.75
    else:
        assert result.status == "skipped"
        assert "big (fine, abuse)" in result.reason
        assert "small (abuse, fine, spam)" in result.reason
