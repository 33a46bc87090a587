"""Access to the fixtures that `create_fixtures.py` made with the released code, and to the commands."""

import contextlib
import csv
import io
import json
import subprocess
import tarfile
from pathlib import Path

import numpy as np
from mlflow import MlflowClient

from otnn.cli.main import run

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
FP32_TOLERANCE = 1e-5


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


EXPECTED = read_json(FIXTURE_DIRECTORY / "expected.json")
TEXTS = EXPECTED["texts"]


def extract_fixture(name, output_directory):
    with tarfile.open(FIXTURE_DIRECTORY / f"{name}.tar.xz") as archive:
        archive.extractall(output_directory, filter="data")
    return output_directory / name


def run_otnn(directory, *arguments):
    """Run an `otnn` command in this process, which saves the import time. Return its standard output."""
    output = io.StringIO()
    with contextlib.chdir(directory), contextlib.redirect_stdout(output):
        exit_status = run([str(argument) for argument in arguments])
    assert exit_status == 0, output.getvalue()
    return output.getvalue()


def run_subprocess(directory, *command):
    result = subprocess.run([str(part) for part in command], cwd=directory, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def create_mlflow_client(project):
    return MlflowClient(f"sqlite:///{project / 'mlflow.db'}")


def search_runs(project, kind):
    client = create_mlflow_client(project)
    experiment_id = client.get_experiment_by_name("otnn").experiment_id
    return client.search_runs([experiment_id], f"tags.kind = '{kind}'")


def assert_predictions_match(model, expected):
    assert list(model.labels.names) == expected["label_names"]
    np.testing.assert_allclose(model.predict_proba(TEXTS), expected["probabilities"], rtol=0, atol=FP32_TOLERANCE)
    assert model.predict(TEXTS) == expected["labels"]
