"""MLflow's UI: a saved view of the training runs, and a server on the loopback interface."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from tempfile import TemporaryFile

from otnn.errors import OtnnError
from otnn.tracking.score_tags import SCORE_TAGS
from otnn.tracking.store import TrackingStore
from otnn.tracking.versions import ALIAS_TAG

HOST = "127.0.0.1"
_VIEW_KEY = "otnn-scores"
_VIEW_TAG = f"mlflow.sharedViewState.{_VIEW_KEY}"
_SORT_COLUMN = "metrics.`validation_macro_f1`"
_FIXED_COLUMN_WIDTHS = {"attributes.`Run Name`": 210, "runDateAndNestInfo": 80}
"""The columns that MLflow always shows first, with their widths in pixels."""
_COLUMN_WIDTHS = {
    f"tags.`{ALIAS_TAG}`": 140,
    _SORT_COLUMN: 150,
    **{f"tags.`{tag}`": 380 for tag in SCORE_TAGS.values()},
    **{f"metrics.`{name}`": 130 for name in ("test_macro_f1", "validation_auroc", "test_auroc")},
    "attributes.`Dataset`": 300,
    "attributes.`Models`": 200,
}
_POLL_INTERVAL_SECONDS = 0.2


def save_score_view(store: TrackingStore) -> str:
    """Save the view of the training runs by descending validation macro-F1, and return its path in the UI."""
    state = {
        "searchFilter": "tags.kind = 'run'",
        "orderByKey": _SORT_COLUMN,
        "orderByAsc": False,
        "selectedColumns": list(_COLUMN_WIDTHS),
        "columnOrder": list(_FIXED_COLUMN_WIDTHS | _COLUMN_WIDTHS),
        "columnWidths": _FIXED_COLUMN_WIDTHS | _COLUMN_WIDTHS,
    }
    view = {"name": "Scores", "createdAt": int(1000 * time.time()), "state": json.dumps(state)}
    store.client.set_experiment_tag(store.experiment_id, _VIEW_TAG, json.dumps(view))
    return f"/#/experiments/{store.experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={_VIEW_KEY}"


def run_server(database_uri: str, port: int, on_ready: Callable[[], None]) -> None:
    """Run an MLflow server on `HOST` until an interrupt, and call `on_ready` once it accepts connections.

    Raises:
        OtnnError: `port` is unavailable, or the server fails.
    """
    _validate_port(port)
    command = [sys.executable, "-m", "mlflow", "server", f"--host={HOST}", f"--port={port}", "--workers=1"]
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": database_uri,  # Not an argument, because it may contain a password.
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # otnn submits no jobs, so their workers would be idle.
    }
    with TemporaryFile("w+") as log_file:
        process = subprocess.Popen(command, env=environment, stdout=log_file, stderr=log_file)
        try:
            while process.poll() is None and not _is_listening(port):
                time.sleep(_POLL_INTERVAL_SECONDS)
            if process.poll() is None:
                on_ready()
            process.wait()
        finally:
            process.terminate()
            process.wait()
        if process.returncode:
            log_file.seek(0)
            last_line = log_file.read().strip().rpartition("\n")[2]
            raise OtnnError(f"MLflow's server exited with status {process.returncode}: {last_line}")


def _validate_port(port: int) -> None:
    if not 1 <= port <= 65535:
        raise OtnnError(f"--port must be from 1 to 65535; got {port}.")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise OtnnError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from None


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0
