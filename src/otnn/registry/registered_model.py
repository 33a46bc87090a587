"""The registered model of one target: its versions and aliases."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import mlflow.artifacts
from mlflow.entities.model_registry import ModelVersion
from mlflow.entities.model_registry import RegisteredModel as RegisteredModelEntity
from mlflow.exceptions import MlflowException

from otnn.errors import OtnnError, build_unknown_name_error
from otnn.inference.manifest import MANIFEST_FILE, ModelManifest
from otnn.inference.scorer import LoadOptions
from otnn.registry.model_check import load_checked_model
from otnn.runs.directory import RUN_FILES, Run, rename_model
from otnn.runs.scores import read_split_scores
from otnn.tracking.descriptions import format_card_description, truncate_description
from otnn.tracking.models import log_model
from otnn.tracking.store import KEY_TAG, TrackingStore
from otnn.tracking.versions import sync_version_links

CHALLENGER = "challenger"
CHAMPION = "champion"
_BEST_RUN_TAG = "otnn.best"
_REGISTERED_TAG_PREFIX = "otnn.registered."
"""Precedes the key of each run that has had a version. MLflow lists no deleted versions."""
_TAGGED_SCORES = ("f1", "f1_low", "f1_high", "precision", "recall", "macro_f1")


@dataclass(frozen=True)
class RegisteredModel:
    """A handle to a name in the registry, which need not exist yet."""

    store: TrackingStore
    name: str

    @classmethod
    def list_models(cls, store: TrackingStore) -> list[Self]:
        """Return the models that otnn registered under the store's prefix."""
        entities = store.client.search_registered_models("tags.`otnn` = 'true'", max_results=1000)
        return [cls(store, entity.name) for entity in entities if entity.name.startswith(store.prefix)]

    @classmethod
    def get_by_name(cls, store: TrackingStore, name: str) -> Self:
        """Return the existing model called `name`, with or without the store's prefix."""
        for model in (cls(store, store.prefix + name), cls(store, name)):
            if model.exists():
                return model
        if known_names := [model.name for model in cls.list_models(store)]:
            raise build_unknown_name_error("model", name, known_names)
        raise OtnnError(f"There is no model '{name}': nothing is registered yet. Run `dvc repro`, or name a directory.")

    def fetch_entity(self) -> RegisteredModelEntity | None:
        """Return MLflow's entity, with the tags and aliases; None if the model does not exist."""
        try:
            return self.store.client.get_registered_model(self.name)
        except MlflowException as error:
            if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                return None
            raise

    def exists(self) -> bool:
        return self.fetch_entity() is not None

    def fetch_tags(self) -> dict[str, str]:
        entity = self.fetch_entity()
        return entity.tags if entity else {}

    def list_versions(self) -> list[ModelVersion]:
        """Return the versions in ascending order."""
        versions = self.store.client.search_model_versions(f"name = '{self.name}'", max_results=10_000)
        return sorted(versions, key=lambda version: int(version.version))

    def get_version(self, number: int | str) -> ModelVersion:
        """Return the version with `number`, which may be `latest`."""
        versions = self.list_versions()
        if number == "latest" and versions:
            return versions[-1]
        versions_by_number = {str(version.version): version for version in versions}
        if str(number) not in versions_by_number:
            raise OtnnError(f"{self.name} has no version {number}. It has {', '.join(versions_by_number) or 'none'}.")
        return versions_by_number[str(number)]

    def find_by_run_key(self, run_key: str) -> ModelVersion | None:
        """Return the first version of the run with `run_key`. A version that was copied in MLflow has the same key."""
        return next((version for version in self.list_versions() if get_run_key(version) == run_key), None)

    def was_deleted(self, run_key: str) -> bool:
        """Return whether the run with `run_key` had a version, which a user deleted."""
        tags = self.fetch_tags()
        was_registered = _REGISTERED_TAG_PREFIX + run_key in tags or tags.get(_BEST_RUN_TAG) == run_key
        return was_registered and not self.find_by_run_key(run_key)

    def get_aliases(self) -> dict[str, int]:
        """Return the version number of each alias."""
        entity = self.fetch_entity()
        return {alias: int(number) for alias, number in entity.aliases.items()} if entity else {}

    def find_by_alias(self, alias: str) -> ModelVersion | None:
        number = self.get_aliases().get(alias)
        return self.get_version(number) if number else None

    def get_by_alias(self, alias: str) -> ModelVersion:
        if version := self.find_by_alias(alias):
            return version
        if alias == CHAMPION:
            advice = f"Run `otnn promote {self.name}`, or name models:/{self.name}@{CHALLENGER}."
        else:
            advice = "See `otnn models`."
        raise OtnnError(f"{self.name} has no {alias}. {advice}")

    def set_alias(self, alias: str, version: ModelVersion) -> None:
        self.store.client.set_registered_model_alias(self.name, alias, str(version.version))
        sync_version_links(self.store)

    def set_tag(self, name: str, value: str) -> None:
        self.store.client.set_registered_model_tag(self.name, name, value)

    def set_version_tag(self, version: ModelVersion, name: str, value: str) -> None:
        self.store.client.set_model_version_tag(self.name, str(version.version), name, value)

    def register_run(self, run: Run) -> ModelVersion:
        """Return the version of `run`, which is created if necessary.

        Raises:
            OtnnError: The version does not exist, and the run's model does not load.
        """
        version = self.find_by_run_key(run.key) or self._create_version(run)
        if _REGISTERED_TAG_PREFIX + run.key not in self.fetch_tags():
            self.set_tag(_REGISTERED_TAG_PREFIX + run.key, str(version.version))
        return version

    def _create_version(self, run: Run) -> ModelVersion:
        load_checked_model(run.directory / "model", f"The model in {run.directory}", LoadOptions("cpu", "fp32"))
        client = self.store.client
        if not self.exists():
            description = f"Classifies the comments of {run.record.target}."
            client.create_registered_model(self.name, {"otnn": "true"}, description)
        logged_model = log_model(self.store, run)
        card_text = (run.directory / "model" / "README.md").read_text(encoding="utf-8")
        return client.create_model_version(
            self.name,
            logged_model.model_uri,
            logged_model.source_run_id,
            _build_version_tags(run),
            description=format_card_description(card_text),
            model_id=logged_model.model_id,
        )

    def require_same_decision(self, version: ModelVersion, run: Run) -> None:
        """Raise `OtnnError` if `run`'s model was saved with another threshold after `version`'s files were logged."""
        with TemporaryDirectory() as directory:
            model_uri = self.store.client.get_model_version_download_uri(self.name, str(version.version))
            path = mlflow.artifacts.download_artifacts(
                f"{model_uri}/artifacts/model/{MANIFEST_FILE}", dst_path=directory
            )
            logged_decision = ModelManifest.read(Path(path)).decision
        if logged_decision != ModelManifest.read_directory(run.directory / "model").decision:
            raise OtnnError(
                f"The model in {run.directory} has another threshold than its run logged. "
                "For another threshold, train with `--set decision.recall=R` or `--set decision.precision=P`."
            )

    def update_entry_name(self, version: ModelVersion, run: Run) -> None:
        """Give the version's `method` tag and the title of its description the entry name that `run` has now."""
        previous_name, current_name = version.tags.get("method"), run.record.name
        if previous_name == current_name:
            return
        title, separator, body = (version.description or "").partition("\n")
        title_prefix = f"# {run.record.target}: "
        if title == f"{title_prefix}{previous_name}":  # Otherwise a user has edited it.
            description = title_prefix + current_name + separator + body
            self.store.client.update_model_version(self.name, str(version.version), truncate_description(description))
        self.set_version_tag(version, "method", current_name)

    def update_challenger(self, best_version: ModelVersion) -> None:
        """Point the challenger alias at `best_version` if that has changed. Until then, a user's choice is kept."""
        previous_best_key = self.fetch_tags().get(_BEST_RUN_TAG)
        best_key = get_run_key(best_version)
        if previous_best_key != best_key or not self.find_by_alias(CHALLENGER):
            self.set_alias(CHALLENGER, best_version)
            self.set_tag(_BEST_RUN_TAG, best_key)

    def download_version(self, version: ModelVersion, output_directory: Path) -> Path:
        """Download the version's MLflow model, and return the otnn model directory inside it."""
        model_directory = download_model(f"models:/{self.name}/{version.version}", output_directory)
        if entry_name := version.tags.get("method"):  # The logged files keep the name from before a renaming.
            rename_model(model_directory, entry_name)
        return model_directory

    def download_run_files(self, version: ModelVersion, output_directory: Path) -> Run | None:
        """Download the version's run directory without its weights. Return None if MLflow does not have it."""
        if not version.run_id:
            return None
        try:
            for name in RUN_FILES:
                self.store.client.download_artifacts(version.run_id, name, str(output_directory))
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise
        return Run(output_directory)


def get_run_key(version: ModelVersion) -> str:
    """Return the key of the version's run, or a key from its number if it was registered outside otnn.

    Unlike a version number, a run key is the same after the registry is restored.
    """
    return version.tags.get(KEY_TAG, f"version-{version.version}")


def download_model(uri: str, output_directory: Path) -> Path:
    """Download the MLflow model at `uri`, and return the otnn model directory inside it."""
    download_directory = Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(output_directory)))
    model_directory = download_directory / "artifacts" / "model"
    if not (model_directory / MANIFEST_FILE).exists():
        raise OtnnError(f"{uri} is not a model that otnn logged.")
    return model_directory


def _build_version_tags(run: Run) -> dict[str, str]:
    record = run.record
    tags = {KEY_TAG: run.key, "method": record.name, "source": record.source or "none"}
    for split_name in ("validation", "test"):
        scores, _, constant_scores = read_split_scores(run, split_name)
        tags |= {f"{split_name}_{name}": f"{scores[name]:.4f}" for name in _TAGGED_SCORES}
        if scores["positive_count"] is not None:
            tags[f"{split_name}_positive_count"] = f"{scores['positive_count']:.0f}"
        tags[f"constant_{split_name}_macro_f1"] = f"{constant_scores['macro_f1']:.4f}"
    if record.data.target.note:
        tags["target_note"] = record.data.target.note
    return tags
