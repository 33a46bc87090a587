"""The run that joins the models of the three OLID levels and scores them on the five joint classes."""

from pathlib import Path

from otnn.corpora.transfer_data import TransferData
from otnn.runs.directory import Run
from otnn.storage.cache import ArtifactCache
from otnn.storage.hashing import hash_values
from otnn.storage.versions import get_training_versions

CASCADE_VERSION = 1
"""Increment it whenever the way in which the levels are combined changes."""


def build_cascade_run(level_runs: list[Run], data: TransferData, cache: ArtifactCache, commit: str) -> Path:
    """Return the cache entry of the cascade of `level_runs`, which have kept their models."""
    key = hash_values([(run.key, run.title) for run in level_runs], data.key, get_training_versions(), CASCADE_VERSION)
    return cache.get_or_build(
        "runs", key, lambda directory: _write_cascade_run(directory, key, level_runs, data, commit)
    )


def _write_cascade_run(directory: Path, key: str, level_runs: list[Run], data: TransferData, commit: str) -> None:
    from otnn.inference.cascade import CascadeScorer
    from otnn.inference.model import Model
    from otnn.inference.scorer import LoadOptions
    from otnn.runs.writer import RunDescription, write_run
    from otnn.text.preprocessing import TextPreprocessor

    level_models = [Model.load(run.directory / "model", LoadOptions()) for run in level_runs]
    training_hashes = frozenset[str]().union(*(model.training_hashes for model in level_models))
    model = Model(
        CascadeScorer(level_models), TextPreprocessor("none"), data.target.labels, training_hashes=training_hashes
    )

    first_run = level_runs[0]
    settings = {name: value for name, value in first_run.settings.items() if name.startswith("split.")}
    settings |= {f"level.{run.record.target}": run.title for run in level_runs}
    description = RunDescription(
        key=key,
        name="cascade",
        method="cascade",
        method_version=CASCADE_VERSION,
        source=first_run.record.source,
        seed=first_run.record.seed,
        encoder_revisions={
            name: revision for run in level_runs for name, revision in run.record.encoder_revisions.items()
        },
        commit=commit,
        hardware=first_run.record.hardware,
        settings=settings,
        training_metrics={
            "steps": sum(run.metrics.step_count for run in level_runs),
            "train_seconds": sum(run.metrics.train_seconds for run in level_runs),
        },
        history_rows=[],
    )
    validation_prediction = model.classify(data.get_rows("validation")["text"])
    write_run(directory, model, data, validation_prediction, description).save(directory / "model")
