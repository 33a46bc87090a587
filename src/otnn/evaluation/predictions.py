"""Reading a run's stored predictions as arrays."""

import numpy as np
import pandas as pd

from otnn.evaluation.experiment import RunPredictions, SplitName
from otnn.runs.directory import Run


def read_predictions(run: Run, split_name: SplitName) -> RunPredictions:
    return convert_scored_rows(run.read_scored_rows(split_name))


def convert_scored_rows(table: pd.DataFrame) -> RunPredictions:
    """Convert rows of `Run.read_scored_rows` to arrays."""
    return RunPredictions(
        labels=table["label"].to_numpy(np.int64),
        predictions=table["prediction"].to_numpy(np.int64),
        probabilities=table.filter(regex=r"^p\d+$").to_numpy(float),
    )
