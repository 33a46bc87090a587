"""A convolutional network on randomly initialized word embeddings."""

from functools import partial

from otnn.inference.vocabulary import build_vocabulary
from otnn.model.cnn import CnnNetwork
from otnn.training.batches import Batches
from otnn.training.objectives import SupervisedObjective
from otnn.training.task import Task


def fit(task: Task) -> CnnNetwork:
    subset, settings, train_settings = task.train, task.settings.cnn, task.settings.train
    vocabulary = build_vocabulary(subset.texts)
    network = CnnNetwork(vocabulary, subset.classes, settings.width, settings.filters, train_settings.max_length)
    network.to(task.features.device_config.device)
    word_ids, _ = network.encode_texts(subset.texts)
    validation_word_ids, _ = network.encode_texts(task.validation.texts)
    batches = Batches((len(subset),), train_settings.batch_size, task.seed)
    objective = SupervisedObjective(network, word_ids, subset.labels, task.weights(subset), batches, allow_static=False)
    task.session.fit(
        network, objective, partial(network.infer, validation_word_ids), learning_rate=settings.learning_rate
    )
    return network
