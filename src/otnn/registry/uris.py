"""Resolution of registered names and `models:/` URIs."""

import re
from pathlib import Path

from otnn.registry.registered_model import CHAMPION, RegisteredModel, download_model
from otnn.tracking.store import TrackingStore

_LOGGED_MODEL_URI = re.compile(r"models:/m-[0-9a-f]{32}")


def download_reference(store: TrackingStore, reference: str, output_directory: Path) -> Path:
    """Download a model into `output_directory`, and return its otnn model directory.

    `reference` is a logged model's URI, or `NAME`, `NAME@ALIAS`, `NAME/NUMBER` or `NAME/latest`, each optionally after
    `models:/`. A name alone refers to its champion.
    """
    if _LOGGED_MODEL_URI.fullmatch(reference):
        return download_model(reference, output_directory)
    name_and_alias, _, version_number = reference.removeprefix("models:/").partition("/")
    name, _, alias = name_and_alias.partition("@")
    model = RegisteredModel.get_by_name(store, name)
    version = model.get_version(version_number) if version_number else model.get_by_alias(alias or CHAMPION)
    return model.download_version(version, output_directory)
