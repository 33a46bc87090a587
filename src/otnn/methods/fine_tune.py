"""Target-FT: fine-tuning on the target alone. It is also the last stage of the two-stage methods."""

from functools import partial

from otnn.model.classifier import Classifier, EncoderNetwork
from otnn.training.objectives import Objective
from otnn.training.task import Task


def fit(task: Task) -> Classifier:
    network = Classifier(task.encoder, task.train.classes)
    fine_tune_network(task, network)
    return network


def fine_tune_network(
    task: Task,
    network: EncoderNetwork,
    objective: Objective | None = None,
    learning_rates: dict[str, float] | None = None,
) -> None:
    """Freeze `train.freeze` layers and train on `objective`, by default cross-entropy on the target's training rows."""
    network.encoder.freeze(task.settings.train.freeze)
    objective = objective or task.session.create_supervised_objective(network, task.train)
    task.session.fit(network, objective, partial(network.infer, task.tokens(task.validation)), learning_rates)
