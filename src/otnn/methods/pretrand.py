"""PretRand: after the source stage, a random BiLSTM branch is added and trained at a higher learning rate."""

from otnn.methods.fine_tune import fine_tune_network
from otnn.methods.sequential import after_source
from otnn.model.pretrand import PretRandNetwork
from otnn.training.task import Task
from otnn.training.trainer import Trainer

_RANDOM_BRANCH_PREFIXES = ("head.lstm", "head.random", "head.weights")


def fit(task: Task) -> PretRandNetwork:
    settings, session = task.settings.pretrand, task.session
    classifier = after_source(task)
    network = PretRandNetwork(classifier.encoder, task.train.classes, settings.units)
    network.head.pretrained.load_state_dict(classifier.head.state_dict())
    learning_rates = dict.fromkeys(_RANDOM_BRANCH_PREFIXES, settings.learning_rate)
    if settings.head_start:
        network.encoder.freeze("all")
        config = session.create_trainer_config(
            "Training the random branch", epochs=settings.head_start, learning_rate=0.0
        )
        with session.measure_time():
            objective = session.create_supervised_objective(network, task.train)
            Trainer(config, network, objective, learning_rates=learning_rates).train()
    fine_tune_network(task, network, learning_rates=learning_rates)
    return network
