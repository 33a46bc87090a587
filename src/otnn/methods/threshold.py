"""The validated decision threshold of the methods that read `auto.threshold`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from otnn.inference.decision import find_f1_threshold
from otnn.training.task import Task

_F1_WEIGHTS = {"macro_f1": 0.0, "both": 0.5, "f1": 1.0}


def create_threshold_finder(task: Task) -> Callable[[np.ndarray], float] | None:
    """Return the value of `Fitted.threshold`: None if the setting is null or the target is not binary."""
    goal, labels = task.settings.auto.threshold, task.data.labels
    if not goal or not labels.target_type.has_threshold:
        return None
    if goal == "both" and not labels.harmful:
        goal = "macro_f1"
    return partial(find_f1_threshold, f1_weight=_F1_WEIGHTS[goal])
