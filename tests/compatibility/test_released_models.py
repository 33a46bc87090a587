"""Model and run directories that the released code saved."""

import pytest
from compatibility.support import (
    EXPECTED,
    FP32_TOLERANCE,
    TEXTS,
    assert_predictions_match,
    extract_fixture,
    read_csv,
    read_json,
)

import otnn

MODELS = EXPECTED["models"]
BINARY_MODEL_NAMES = [name for name, expected in MODELS.items() if len(expected["label_names"]) == 2]


@pytest.fixture(scope="module")
def models_directory(tmp_path_factory):
    return extract_fixture("models", tmp_path_factory.mktemp("released"))


def assert_contains(actual, expected, path):
    """Assert that `actual` has every key and value of `expected`, at any depth. Added keys are allowed."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path} has no key {key!r}"
            assert_contains(actual[key], value, f"{path}/{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}/{index}")
    else:
        assert actual == expected, path


@pytest.mark.parametrize("name", MODELS)
def test_released_model_reproduces_probabilities(models_directory, name):
    assert_predictions_match(otnn.load(models_directory / name, "cpu", "fp32"), MODELS[name])


@pytest.mark.parametrize("name", BINARY_MODEL_NAMES)
def test_released_model_reproduces_recall_threshold(models_directory, name, tmp_path):
    model = otnn.load(models_directory / name, "cpu", "fp32").meeting(recall=EXPECTED["recall_goal"])
    model.save(tmp_path / "model")

    threshold = read_json(tmp_path / "model" / "otnn.json")["decision"]["threshold"]
    assert threshold == pytest.approx(MODELS[name]["recall_threshold"], abs=FP32_TOLERANCE)
    assert model.predict(TEXTS) == MODELS[name]["recall_labels"]


@pytest.mark.parametrize("name", MODELS)
def test_resaved_model_preserves_probabilities_and_manifest(models_directory, name, tmp_path):
    original, copy = models_directory / name, tmp_path / "model"
    otnn.load(original, "cpu", "fp32").save(copy)

    assert_predictions_match(otnn.load(copy, "cpu", "fp32"), MODELS[name])
    for manifest_path in original.rglob("otnn.json"):  # A cascade also has one for each level.
        relative_path = manifest_path.relative_to(original)
        assert_contains(read_json(copy / relative_path), read_json(manifest_path), str(relative_path))
    assert (copy / "seen.txt").read_text() == (original / "seen.txt").read_text()


def test_released_run_directory_reproduces_probabilities(tmp_path):
    assert_predictions_match(otnn.load(extract_fixture("run", tmp_path), "cpu", "fp32"), EXPECTED["run"])


def test_released_run_reproduces_stored_test_predictions(tmp_path):
    run_directory = extract_fixture("run", tmp_path)
    predictions = read_csv(run_directory / "predictions.csv")
    texts_by_id = {row_id: text for row_id, text, _ in EXPECTED["corpus"]["rows"]}
    texts = [texts_by_id[row["id"]] for row in predictions]

    model = otnn.load(run_directory, "cpu", "fp32")

    expected_scores = [float(row["score"]) for row in predictions]
    assert model.predict_proba(texts)[:, 1].tolist() == pytest.approx(expected_scores, abs=FP32_TOLERANCE)
    assert model.predict(texts) == [row["prediction"] for row in predictions]
