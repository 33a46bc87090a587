"""Hate- and offensive-speech classifiers from a few hundred labels, by transfer from large corpora."""

import os
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Set before any library is imported, and inherited by every process that otnn starts.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}.items():
    os.environ.setdefault(_name, _value)

_PUBLIC = {
    "Model": "otnn.inference.model",
    "OtnnError": "otnn.errors",
    "TransferClassifier": "otnn.estimator",
    "load": "otnn.loading",
    "transport_plan": "otnn.core.transport",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `otnn --help` loads no numerical library."""
    if name not in _PUBLIC:
        raise AttributeError(f"module 'otnn' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)


def __dir__() -> list[str]:
    return [*_PUBLIC, "__version__"]
