"""The links that MLflow does not make itself between a registered version, its logged model and its run."""

import json
from collections import defaultdict

from mlflow.entities import Run as MlflowRun
from mlflow.entities.model_registry import ModelVersion
from mlflow.utils.mlflow_tags import MLFLOW_MODEL_VERSIONS

from otnn.tracking.descriptions import MAX_DESCRIPTION_LENGTH, convert_tables_to_lists
from otnn.tracking.models import attach_run_data
from otnn.tracking.runs import get_logged_model_id
from otnn.tracking.score_tags import SCORE_TAGS
from otnn.tracking.store import TrackingStore

ALIAS_TAG = "alias"
"""The tag of a run that lists the aliases of its registered version, such as `challenger`."""


def sync_version_links(store: TrackingStore) -> None:
    """Link each new version of the store's runs, and make each run's `alias` tag match the registry."""
    client = store.client
    active_runs = {run.info.run_id: run for key, run in store.runs_by_key.items() if not store.is_deleted(key)}
    aliases_by_run_id: dict[str, set[str]] = defaultdict(set)
    for model in client.search_registered_models("tags.`otnn` = 'true'", max_results=1000):
        for version in client.search_model_versions(f"name = '{model.name}'", max_results=10_000):
            if version.run_id not in active_runs:
                continue
            aliases = {alias for alias, number in model.aliases.items() if int(number) == int(version.version)}
            aliases_by_run_id[version.run_id] |= aliases
            run = active_runs[version.run_id]
            if any(tag in run.data.tags and tag not in version.tags for tag in SCORE_TAGS.values()):
                _link_version(store, version, run)
    for run_id, run in active_runs.items():
        _set_alias_tag(store, run, ", ".join(sorted(aliases_by_run_id[run_id])))


def _link_version(store: TrackingStore, version: ModelVersion, run: MlflowRun) -> None:
    client, number = store.client, str(version.version)
    model_filter = f"model_id = '{get_logged_model_id(version)}'"
    for logged_model in client.search_logged_models([store.experiment_id], model_filter):
        attach_run_data(store, logged_model, run)
        links = json.loads(logged_model.tags.get(MLFLOW_MODEL_VERSIONS, "[]"))
        if not any((link["name"], str(link["version"])) == (version.name, number) for link in links):
            links.append({"name": version.name, "version": number})
            client.set_logged_model_tags(logged_model.model_id, {MLFLOW_MODEL_VERSIONS: json.dumps(links)})

    # An earlier release stored the card with its tables.
    description = convert_tables_to_lists(version.description or "")
    if description != (version.description or "") and len(description) <= MAX_DESCRIPTION_LENGTH:
        client.update_model_version(version.name, number, description)
    for tag in run.data.tags.keys() & SCORE_TAGS.values():  # Last, because they mark the version as linked.
        client.set_model_version_tag(version.name, number, tag, run.data.tags[tag])


def _set_alias_tag(store: TrackingStore, run: MlflowRun, aliases: str) -> None:
    if run.data.tags.get(ALIAS_TAG, "") == aliases:
        return
    if aliases:
        store.client.set_tag(run.info.run_id, ALIAS_TAG, aliases)
    else:
        store.client.delete_tag(run.info.run_id, ALIAS_TAG)
    store.refresh_run(run.info.run_id)
