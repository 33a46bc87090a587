"""Logistic regression on frozen sentence embeddings, with its regularization selected on validation."""

from otnn.core.metrics import compute_log_loss
from otnn.methods.linear import extract_coefficients, fit_logistic_regression
from otnn.model.embedding_scorers import LinearProbeScorer
from otnn.training.task import Task

_INVERSE_REGULARIZATIONS = (0.3, 1, 3, 10, 30, 100)


def fit(task: Task) -> LinearProbeScorer:
    train_embeddings, validation_embeddings = task.vectors(task.train), task.vectors(task.validation)
    class_weights = task.weights(task.train)
    models, losses = {}, {}
    with task.session.measure_time():
        for value in _INVERSE_REGULARIZATIONS:
            models[value] = fit_logistic_regression(
                train_embeddings, task.train.labels, inverse_regularization=value, is_balanced=class_weights is not None
            )
            probabilities = models[value].predict_proba(validation_embeddings)
            losses[value] = compute_log_loss(task.validation.labels, probabilities, class_weights)
    best_value = min(losses, key=losses.__getitem__)
    task.notes["C"] = best_value
    return LinearProbeScorer(task.features.sentence_encoder, *extract_coefficients(models[best_value]))
