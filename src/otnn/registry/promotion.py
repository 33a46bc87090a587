"""Scoring a candidate and the champion on rows that neither trained on, as input to the promotion gate."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from mlflow.entities.model_registry import ModelVersion

from otnn.corpora.corpus import Corpus
from otnn.errors import OtnnError
from otnn.inference.model import Model
from otnn.inference.scorer import LoadOptions
from otnn.registry.archive import ChampionArchive
from otnn.registry.class_changes import list_new_harmful_labels, map_unchanged_classes
from otnn.registry.gate import GateResult, check_reproducibility, evaluate_gate
from otnn.registry.gate_rows import GateRows, LabeledFileRows, select_file_rows, select_test_rows
from otnn.registry.isolated_prediction import predict_in_subprocess
from otnn.registry.model_check import load_checked_model
from otnn.registry.statistics import Predictions

_MAX_REPRODUCED_ROW_COUNT = 500


@dataclass(frozen=True)
class GateOptions:
    file: LabeledFileRows | None = None
    """Replaces the target's test rows."""
    floors: Mapping[str, float] = field(default_factory=dict)
    """The lowest acceptable `precision` and `recall`."""


def evaluate_candidate(
    archive: ChampionArchive,
    candidate: ModelVersion,
    champion: ModelVersion | None,
    load_corpus: Callable[[str], Corpus],
    options: GateOptions,
    scratch_directory: Path,
) -> GateResult:
    """Run the promotion gate. An error that prevents a comparison becomes a failure, which `--force` overrides.

    Args:
        archive: The archive of the registered model that both versions belong to.
        candidate: The version to promote.
        champion: The current champion, if there is one.
        load_corpus: Returns the current corpus with the given name.
        options: The rows to compare on, and the floors.
        scratch_directory: An existing directory for the temporary downloads.

    Raises:
        OtnnError: The candidate does not load, or `options.file` has a label that the corpus lacks.
    """
    with TemporaryDirectory(dir=scratch_directory) as temporary_directory, ThreadPoolExecutor() as executor:
        candidate_directory = Path(temporary_directory) / "candidate"
        candidate_model = _load_version(archive, candidate, candidate_directory)
        card = candidate_model.card
        if card is None:
            raise OtnnError(f"Version {candidate.version} was not trained in an otnn run.")
        try:
            corpus = load_corpus(card.target)
            test_rows = select_test_rows(corpus, card.settings["split.seed"])
            recorded_rows = _read_recorded_rows(archive, candidate, corpus)
        except OtnnError as error:
            return GateResult(failures=[str(error)])
        rows = select_file_rows(options.file, corpus) if options.file else test_rows
        reproduction = executor.submit(_check_recorded_scores, candidate_directory, recorded_rows)

        models, result = {"the candidate": candidate_model}, GateResult()
        try:
            if champion:
                champion_model = _load_version(archive, champion, Path(temporary_directory) / "champion")
                map_unchanged_classes(champion_model.labels, corpus.labels, "the champion")
                models["the champion"] = champion_model
        except OtnnError as error:
            result.failures.append(str(error))
        try:
            result += _compare_models(models, rows, corpus, options.floors)
        except OtnnError as error:
            result.failures.append(str(error))
        if card.is_collapsed:
            result.failures.append("It collapsed to one class on validation.")
        result.failures += reproduction.result()
    return result


def _load_version(archive: ChampionArchive, version: ModelVersion, output_directory: Path) -> Model:
    output_directory.mkdir()
    model_directory = archive.model.download_version(version, output_directory)
    return load_checked_model(model_directory, f"{archive.model.name} version {version.version}", LoadOptions())


def _compare_models(
    models: Mapping[str, Model], rows: GateRows, corpus: Corpus, floors: Mapping[str, float]
) -> GateResult:
    """`models` holds the candidate, then the champion if there is one, each by its title in messages."""
    class_mappings = [map_unchanged_classes(model.labels, corpus.labels, title) for title, model in models.items()]
    training_hashes = frozenset[str]().union(*(model.training_hashes for model in models.values()))
    unseen_rows = rows.exclude_training_rows(training_hashes, corpus)
    if unseen_rows.empty:
        raise OtnnError(f"The candidate or the champion trained on all {len(rows.table):,} {rows.description}.")

    result = GateResult([f"Scored on {len(unseen_rows):,} {rows.description}, with 95% intervals."])
    if excluded_count := len(rows.table) - len(unseen_rows):
        result.findings.append(f"Left out {excluded_count:,} rows that one of the models trained on.")
    if corpus.note:
        result.findings.append(f"{corpus.name}: {corpus.note}.")
    for title, model in models.items():
        if model.labels.harmful and (new_labels := list_new_harmful_labels(model.labels, corpus.labels)):
            result.findings.append(f"The harmful labels now include {', '.join(new_labels)}, which {title} never saw.")

    class_names = corpus.labels.names
    predictions = []
    for model, class_mapping in zip(models.values(), map(np.array, class_mappings), strict=True):
        prediction = model.classify(unseen_rows["text"])
        probabilities = prediction.probabilities @ np.eye(len(class_names))[class_mapping]
        predictions.append(Predictions(class_mapping[prediction.classes], probabilities))
    champion_predictions = predictions[1] if len(predictions) > 1 else None
    result += evaluate_gate(unseen_rows["label"].to_numpy(), class_names, predictions[0], champion_predictions, floors)
    return result


def _read_recorded_rows(archive: ChampionArchive, version: ModelVersion, corpus: Corpus) -> pd.DataFrame:
    """Return `text` and the recorded `score` of the run's test rows that are still in `corpus`."""
    with archive.open_run(version) as run:
        table = pd.read_csv(run.directory / "predictions.csv", dtype={"id": str}, keep_default_na=False)
    return corpus.rows[["id", "text"]].merge(table, on="id").head(_MAX_REPRODUCED_ROW_COUNT)


def _check_recorded_scores(mlflow_model_directory: Path, rows: pd.DataFrame) -> list[str]:
    """Return a failure message unless the logged model, run as a server would, gives the scores in `rows`."""
    try:
        scores = predict_in_subprocess(mlflow_model_directory, rows["text"].tolist())["score"] if len(rows) else []
    except OtnnError as error:
        return [str(error)]
    return check_reproducibility(rows["score"].to_numpy(), np.array(scores))
