"""Neighbor voting and nearest rows, on a model that the pipeline trained."""

import numpy as np
import pandas as pd
import pytest
import synthetic_corpora
from sklearn.metrics import f1_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import KNeighborsClassifier
from synthetic_runs import read_table

from otnn.corpora.transfer_data import TransferData
from otnn.encoder.device import resolve_device_config
from otnn.encoder.encoder import Encoder
from otnn.evaluation.embedding_spaces import select_example_indices
from otnn.inference.model import Model
from otnn.inference.scorer import LoadOptions
from otnn.runs.index import RunIndex
from otnn.storage.hashing import hash_directory_files


@pytest.fixture(scope="module")
def trained_workspace(template, tmp_path_factory):
    workspace = template.copy_to(tmp_path_factory.mktemp("spaces") / "project")
    workspace.set_params({"analyses.voting": True, "analyses.examples": 2, "seeds": [3, 1], "registry.methods": []})
    workspace.run_stages(until="report")
    return workspace


@pytest.fixture(scope="module")
def report_directory(trained_workspace):
    return trained_workspace.root / "build" / "report"


@pytest.fixture(scope="module")
def run_index(trained_workspace):
    return RunIndex.load(trained_workspace.root / "build" / "runs")


@pytest.fixture(scope="module")
def corpus_rows(trained_workspace, run_index):
    data = TransferData.load(trained_workspace.root / "build" / "splits" / run_index.entries[0].split_path)
    return data.get_rows("test"), data.source.rows.query("part == 'train'")


@pytest.fixture(scope="module")
def embeddings_by_space(run_index, corpus_rows, encoder):
    """The embeddings of the test rows and of the source rows, in each space."""
    model = Model.load(run_index.get_run(run_index.entries[0]).model_directory, LoadOptions("cpu", "fp32"))
    device_config = resolve_device_config("cpu", "fp32")
    encoders = {
        "sentence": Encoder.load(encoder, pooling="mean", max_length=128, device_config=device_config),
        "learned": model.scorer.encoder,
    }
    text_lists = [model.preprocessor(rows["text"].tolist()) for rows in corpus_rows]
    return {
        space: [space_encoder.embed(space_encoder.tokenize(texts)).numpy() for texts in text_lists]
        for space, space_encoder in encoders.items()
    }


@pytest.mark.parametrize("space", ["sentence", "learned"])
def test_voting_scores_match_scikit_learn(report_directory, corpus_rows, embeddings_by_space, space):
    test_rows, source_rows = corpus_rows
    test_embeddings, source_embeddings = embeddings_by_space[space]
    table = read_table(report_directory / "tables" / "voting-big-to-small-otnn.csv")
    assert list(table.index) == ["10", "30", "50", "70", "100", "200", str(len(source_rows)), "constant"]
    for k in (10, 100, 200):
        classifier = KNeighborsClassifier(k, metric="cosine").fit(source_embeddings, source_rows["label"])
        expected = 100 * f1_score(test_rows["label"], classifier.predict(test_embeddings))
        assert table.loc[str(k), f"{space} F1"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("space", ["sentence", "learned"])
def test_examples_list_nearest_source_rows(report_directory, corpus_rows, embeddings_by_space, space):
    test_rows, source_rows = corpus_rows
    test_embeddings, source_embeddings = embeddings_by_space[space]
    table = read_table(report_directory / "private" / "tables" / "nearest-big-to-small-otnn-1.csv")
    is_query = (test_rows["id"] == table.loc["test text", "id"]).to_numpy()
    [cosines] = cosine_similarity(test_embeddings[is_query], source_embeddings)
    listed_rows = source_rows.assign(cosine=cosines).set_index("id").loc[table.loc[space, "id"]]
    assert table.loc[space, "text"].tolist() == listed_rows["text"].tolist()
    np.testing.assert_allclose(listed_rows["cosine"], np.sort(cosines)[::-1][:10], atol=1e-5)
    np.testing.assert_allclose(table.loc[space, "cosine"], listed_rows["cosine"], atol=1e-3)


def test_report_writes_comment_text_only_to_private_directory(report_directory, corpus_rows):
    comments = pd.concat(corpus_rows)["text"].tolist()
    contents = {
        path.relative_to(report_directory).as_posix(): path.read_text()
        for path in report_directory.rglob("*")
        if path.is_file()
    }
    files_with_comments = {name for name, content in contents.items() if any(text in content for text in comments)}
    table_names = [f"tables/nearest-big-to-small-otnn-{number}.csv" for number in (1, 2)]
    assert files_with_comments == {"private/report.html", *(f"private/{name}" for name in table_names)}
    assert list(read_table(report_directory / table_names[0])) == ["rank", "id", "label", "cosine"]


def test_second_report_reuses_cached_embeddings(trained_workspace, report_directory, monkeypatch):
    expected = hash_directory_files(report_directory)
    monkeypatch.setattr(Encoder, "embed", lambda *_: pytest.fail("Encoder.embed was called"))
    trained_workspace.run_otnn("stage", "report")
    assert hash_directory_files(report_directory) == expected


def test_select_example_indices_alternates_classes_regardless_of_row_order():
    rows = synthetic_corpora.create_transfer_data().get_rows("test").reset_index(drop=True)
    reversed_rows = rows[::-1].reset_index(drop=True)
    selected = rows.iloc[select_example_indices(rows, 5)]
    assert selected["label"].tolist() == [1, 0, 1, 0, 1]
    assert selected["id"].tolist() == reversed_rows.iloc[select_example_indices(reversed_rows, 5)]["id"].tolist()
    assert len(select_example_indices(rows, 10_000)) == len(rows)
