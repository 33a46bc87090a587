"""How often the reported intervals contain a model's scores on unseen rows.

    python -m benchmarks.coverage --corpora DIR [--cache DIR]

Each draw goes through otnn's own split, folds, calibration, threshold and intervals. The method is a logistic head on
frozen MiniLM embeddings, with `auto`'s threshold and its mean of the folds' weights.
"""

import argparse
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from tabulate import tabulate

from otnn.core.estimates import estimate_scores, get_interval
from otnn.core.metrics import compute_metrics
from otnn.corpora.download import fetch_dataset
from otnn.corpora.store import read_corpus
from otnn.corpora.transfer_data import TransferData
from otnn.corpora.user_corpus import build_corpus_from_lists
from otnn.encoder.device import resolve_device_config
from otnn.encoder.hub import resolve_encoder
from otnn.inference.decision import find_f1_threshold
from otnn.inference.scorer import Scorer, build_untruncated_output
from otnn.methods.catalog import MethodSpec
from otnn.methods.linear import extract_coefficients, fit_logistic_regression
from otnn.model.sentences import SentenceEncoder
from otnn.runs.spec import RunSpec
from otnn.runs.train import train_model
from otnn.settings.keys import validate_settings
from otnn.settings.schema import MINILM
from otnn.storage.cache import ArtifactCache
from otnn.storage.hashing import hash_values
from otnn.text.normalization import hash_near_duplicates
from otnn.text.preprocessing import TextPreprocessor
from otnn.training.fitted import Fitted

POSITIVE_CLASSES = {"davidson": "hate", "waseem": "hate", "olid-a": "OFF"}
ROW_COUNT = 10_000
LABEL_COUNT = 500
POOL_SIZE = 3_000
SELECTED_COUNT = 200
SCORE_NAMES = ("f1", "precision", "recall")


class EmbeddingHead(torch.nn.Linear, Scorer):
    """A linear layer on stored embeddings. A text is "row N", where N is its embedding's index."""

    kind = "benchmark"

    def __init__(self, embeddings, subset):
        super().__init__(embeddings.shape[1], 2)
        self.embeddings = embeddings
        regression = fit_logistic_regression(
            self.embed(subset.texts), subset.labels, inverse_regularization=2, is_balanced=True
        )
        weight, bias = map(torch.tensor, extract_coefficients(regression))
        self.load_state_dict({"weight": weight, "bias": bias})

    def embed(self, texts):
        return self.embeddings[[int(text.split()[1]) for text in texts]]

    @torch.no_grad()
    def score(self, texts):
        return build_untruncated_output(self(torch.from_numpy(self.embed(texts))).numpy())


@dataclass(frozen=True)
class EmbeddingHeadMethod(MethodSpec):
    embeddings: np.ndarray = field(kw_only=True)

    def load_fit_function(self):
        def fit(task):
            head = EmbeddingHead(self.embeddings, task.train)
            return Fitted(head, partial(find_f1_threshold, f1_weight=0.5), head=head)

        return fit


def load_embedded_rows(name, corpora_directory, cache):
    """Return the embeddings and 0/1 labels of `ROW_COUNT` random rows with distinct texts."""
    dataset_name = name.split("-")[0]
    with TemporaryDirectory() as directory:
        fetch_dataset(dataset_name, Path(directory) / dataset_name, corpora_directory / dataset_name)
        corpus = read_corpus(Path(directory), name)
    is_duplicate = pd.Series(hash_near_duplicates(corpus.rows["text"].tolist())).duplicated().to_numpy()
    rows = corpus.rows[~is_duplicate].sample(ROW_COUNT, random_state=0)
    raw_texts = rows["text"].tolist()
    texts = TextPreprocessor.fit("standard", raw_texts)(raw_texts)

    def build(directory):
        encoder = SentenceEncoder(resolve_encoder(MINILM, Path.cwd()).directory, resolve_device_config("auto", "auto"))
        embeddings, _ = encoder.embed(texts)
        np.save(directory / "embeddings.npy", embeddings)

    embeddings = np.load(cache.get_or_build("coverage", hash_values(texts), build) / "embeddings.npy")
    return embeddings, (rows["label"] == corpus.labels.names.index(POSITIVE_CLASSES[name])).to_numpy(np.int64)


def format_texts(indices):
    return [f"row {index}" for index in indices]


def train_on_rows(method, labels, indices, train_only_indices=(), out_of_fold=True):
    corpus = build_corpus_from_lists("draw", format_texts(indices), labels[indices])
    train_only = corpus.rows["text"].isin(format_texts(train_only_indices))
    data = TransferData.split(None, replace(corpus, rows=corpus.rows.assign(train_only=train_only)), None, 0)
    settings = validate_settings({"cleaning": "none", "split.out_of_fold": out_of_fold, "train.device": "cpu"})
    return train_model(RunSpec(method.name, method, settings, 0, {}, None), data)


def compare_with_unseen_rows(result, labels, unseen_indices):
    """Return whether each interval covers the score on the unseen rows, and F1's error and interval width."""
    validation_labels = result.validation_rows["label"].to_numpy()
    estimates = estimate_scores(validation_labels, *result.validation_prediction[:2], result.fold_count > 0)
    actual = compute_metrics(labels[unseen_indices], *result.model.classify(format_texts(unseen_indices))[:2])
    intervals = {name: get_interval(estimates, name) for name in SCORE_NAMES}
    return {f"{name} covered": low <= actual[name] <= high for name, (low, high) in intervals.items()} | {
        "f1 width": intervals["f1"][1] - intervals["f1"][0],
        "f1 error": estimates["f1"] - actual["f1"],
        "unseen f1": actual["f1"],
    }


def simulate_draw(method, labels, seed):
    """Yield the name and the comparison of each scenario."""
    order = np.random.default_rng(seed).permutation(len(labels))
    sampled, pool, unseen = np.split(order, [LABEL_COUNT, LABEL_COUNT + POOL_SIZE])
    first_result = train_on_rows(method, labels, sampled)
    selected = pool[np.argsort(-first_result.model.classify(format_texts(pool)).scores)[:SELECTED_COUNT]]
    all_indices = np.concatenate([sampled, selected])
    results = {
        "holdout": train_on_rows(method, labels, sampled, out_of_fold=False),
        "out-of-fold": first_result,
        "selected rows train only": train_on_rows(method, labels, all_indices, selected),
        "selected rows in every split": train_on_rows(method, labels, all_indices),
    }
    for scenario, result in results.items():
        yield scenario, compare_with_unseen_rows(result, labels, unseen)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--corpora", type=Path, required=True)
    parser.add_argument("--cache", type=Path, default=Path(".otnn/cache"))
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=100, help="seeds 0 to 99 selected the design effect")
    arguments = parser.parse_args()
    records = []
    for name in POSITIVE_CLASSES:
        embeddings, labels = load_embedded_rows(name, arguments.corpora, ArtifactCache(arguments.cache))
        method = EmbeddingHeadMethod("head", "", 1, (), needs_source=False, embeddings=embeddings)
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.draws):
            for scenario, comparison in simulate_draw(method, labels, seed):
                records.append({"corpus": f"{name}, {labels.mean():.0%}", "scenario": scenario} | comparison)
    means = 100 * pd.DataFrame(records).groupby(["corpus", "scenario"], sort=False).mean()
    print(tabulate(means.reset_index(), headers="keys", tablefmt="pipe", floatfmt=".1f", showindex=False))


if __name__ == "__main__":
    main()
