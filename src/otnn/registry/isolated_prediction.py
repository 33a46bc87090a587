"""Prediction as a server would run it: in a new process, with the code that was logged with the model."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from otnn.errors import OtnnError

# It does what otnn.process does to save seconds at import and at exit; older logged code lacks that module.
_PREDICTION_SCRIPT = """
import gc, os
gc.set_threshold(100_000)
import json, sys, mlflow.pyfunc, pandas
predictions = mlflow.pyfunc.load_model(".").predict(pandas.DataFrame({"text": json.load(sys.stdin)}))
print("\\n" + json.dumps(predictions.to_dict("list")), flush=True)
os._exit(0)
"""


def predict_in_subprocess(mlflow_model_directory: Path, texts: list[str]) -> dict[str, list[Any]]:
    """Return the columns `prediction` and `score`, with one value per text."""
    process = subprocess.run(
        [sys.executable, "-c", _PREDICTION_SCRIPT],
        input=json.dumps(texts),
        cwd=mlflow_model_directory,
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    if process.returncode:
        error_lines = process.stderr.strip().splitlines()
        cause = error_lines[-1] if error_lines else f"exit status {process.returncode}"
        raise OtnnError(f"It does not load in a new process: {cause}")
    return json.loads(process.stdout.splitlines()[-1])
