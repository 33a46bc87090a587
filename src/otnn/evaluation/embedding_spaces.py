"""The effect of OT^NN on neighborhoods: nearest source rows by frozen sentence embeddings and by learned ones."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from otnn.core.metrics import Scores
from otnn.core.neighbors import count_votes, find_nearest_neighbors
from otnn.corpora.corpus import hash_to_unit_interval
from otnn.corpora.transfer_data import TransferData
from otnn.encoder.hub import resolve_encoder
from otnn.evaluation.experiment import EntryResult
from otnn.evaluation.learned_embeddings import load_or_compute_embeddings
from otnn.evaluation.neighborhoods import LabeledText, Neighbor, NeighborExample, NeighborhoodAnalysis
from otnn.evaluation.scores import reported_scores
from otnn.inference.model import Model
from otnn.inference.scorer import LoadOptions
from otnn.runs.directory import Run
from otnn.runs.index import RunIndex
from otnn.settings.keys import validate_settings
from otnn.settings.schema import PAPER_KS, AnalysesSettings
from otnn.training.context import ExecutionContext
from otnn.training.data import TrainingData
from otnn.training.features import FeatureStore

_EXAMPLE_NEIGHBOR_COUNT = 10


@dataclass(frozen=True)
class _NeighborSearch:
    test_rows: pd.DataFrame
    source_rows: pd.DataFrame
    """The rows available for training, with the target's classes as `label`."""
    neighbors_by_space: dict[str, tuple[np.ndarray, np.ndarray]]
    """Each test row's nearest `source_rows`: (indices, cosines)."""


def analyze_neighborhoods(
    entries: list[EntryResult],
    build_directory: Path,
    analyses: AnalysesSettings,
    context: ExecutionContext,
    encoder_base_directory: Path,
) -> list[NeighborhoodAnalysis]:
    """Analyze the run that kept its weights, the first seed's, of each entry whose method is `otnn`.

    Args:
        entries: The experiment's main entries.
        build_directory: The directory that holds `runs` and `splits`.
        analyses: `voting` and `examples` select what is computed.
        context: The cache of embeddings, and the progress callback.
        encoder_base_directory: The directory to which an encoder's relative path refers.
    """
    run_index = RunIndex.load(build_directory / "runs")
    otnn_entries = {(entry.source, entry.target, entry.name): entry for entry in entries if entry.method == "otnn"}
    results = []
    for index_entry in run_index.finished:
        entry = otnn_entries.get((index_entry.source, index_entry.target, index_entry.name))
        run = run_index.get_run(index_entry)
        if entry is None or run.model_directory is None:
            continue
        data = TransferData.load(build_directory / "splits" / index_entry.split_path)
        search = _search_neighbors(run, data, context, encoder_base_directory)
        voting_scores = _compute_voting_scores(search, len(entry.class_names)) if analyses.voting else {}
        example_indices = select_example_indices(search.test_rows, analyses.examples)
        examples = [_build_example(search, index, entry.class_names) for index in example_indices]
        results.append(NeighborhoodAnalysis(entry, voting_scores, examples))
    return results


def select_example_indices(test_rows: pd.DataFrame, count: int) -> list[int]:
    """Return the indices of `count` rows: round-robin over classes from the last, by a hash of the id within each."""
    labels = test_rows["label"]
    rank_in_class = hash_to_unit_interval(test_rows["id"], "examples").groupby(labels).rank()
    sort_keys = pd.DataFrame({"rank": rank_in_class, "label": labels})
    return sort_keys.sort_values(["rank", "label"], ascending=[True, False]).index[:count].tolist()


def _search_neighbors(
    run: Run, data: TransferData, context: ExecutionContext, encoder_base_directory: Path
) -> _NeighborSearch:
    settings = validate_settings(run.settings)
    encoder_name = settings.sentence_encoder_name
    encoders = {encoder_name: resolve_encoder(encoder_name, encoder_base_directory)} | context.encoders
    features = FeatureStore(settings, replace(context, encoders=encoders))
    training_data = TrainingData(data, settings.cleaning, context.cache)

    source, source_corpus = training_data.matching_source, training_data.source_corpus
    source_rows = source_corpus.rows.iloc[source.indices].assign(label=source.labels).reset_index(drop=True)
    test_rows = data.get_rows("test").reset_index(drop=True)
    test_texts = training_data.preprocess_target_texts(test_rows["text"].tolist())
    model = Model.load(run.directory / "model", LoadOptions(settings.train.device, settings.train.precision))

    def embed_with_model(corpus_name: str, rows: pd.DataFrame) -> np.ndarray:
        return load_or_compute_embeddings(model, corpus_name, rows["text"].tolist(), context.cache, context.progress)

    embeddings_by_space = {
        "sentence": (np.array(features.get_corpus_embeddings(test_texts)), features.get_embeddings(source)),
        "learned": (embed_with_model(data.target.name, test_rows), embed_with_model(source_corpus.name, source_rows)),
    }
    neighbors_by_space = {
        space: find_nearest_neighbors(test_embeddings, source_embeddings, max(PAPER_KS))
        for space, (test_embeddings, source_embeddings) in embeddings_by_space.items()
    }
    return _NeighborSearch(test_rows, source_rows, neighbors_by_space)


def _compute_voting_scores(search: _NeighborSearch, class_count: int) -> dict[str, dict[int, Scores]]:
    """Score a majority vote of the k nearest source rows. A tie goes to the first class, as in `knn`."""
    test_labels = search.test_rows["label"].to_numpy(np.int64)
    source_labels = search.source_rows["label"].to_numpy(np.int64)
    neighbor_counts = sorted({min(k, len(source_labels)) for k in PAPER_KS})
    scores: dict[str, dict[int, Scores]] = {}
    for space, (indices, _) in search.neighbors_by_space.items():
        scores[space] = {}
        for k in neighbor_counts:
            vote_counts = count_votes(source_labels[indices[:, :k]], class_count)
            scores[space][k] = reported_scores(test_labels, vote_counts.argmax(axis=1), vote_counts / k)
    return scores


def _build_example(search: _NeighborSearch, test_index: int, class_names: list[str]) -> NeighborExample:
    def get_labeled_text(rows: pd.DataFrame, index: int) -> LabeledText:
        row = rows.iloc[index]
        return LabeledText(row["id"], class_names[row["label"]], row["text"])

    neighbors = {}
    for space, (indices, cosines) in search.neighbors_by_space.items():
        nearest = (test_index, slice(_EXAMPLE_NEIGHBOR_COUNT))
        neighbors[space] = [
            Neighbor(get_labeled_text(search.source_rows, source_index), cosine)
            for source_index, cosine in zip(indices[nearest].tolist(), cosines[nearest].tolist(), strict=True)
        ]
    return NeighborExample(get_labeled_text(search.test_rows, test_index), neighbors)
