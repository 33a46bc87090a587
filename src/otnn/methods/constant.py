"""The baseline that predicts one class for every text."""

from otnn.inference.constant import ConstantScorer
from otnn.training.task import Task


def fit(task: Task) -> ConstantScorer:
    target_type = task.data.labels.target_type
    return ConstantScorer(target_type.select_constant_class(task.train.labels), target_type.class_count)
