"""kNN ranking and weighted kNN: the nearest source rows vote. The target's labels only select k."""

from dataclasses import replace

from otnn.core.metrics import compute_f1
from otnn.model.embedding_scorers import KnnScorer
from otnn.training.task import Task


def fit(task: Task, is_weighted: bool) -> KnnScorer:
    source = task.matching_source
    scorer = KnnScorer(
        task.features.sentence_encoder, task.vectors(source), source.labels, source.classes, 1, is_weighted
    )
    validation_embeddings = task.vectors(task.validation)

    def compute_validation_f1(candidate: KnnScorer) -> float:
        predictions = candidate.compute_logits(validation_embeddings).argmax(axis=1)
        return compute_f1(task.validation.labels, predictions, source.classes)

    with task.session.measure_time():
        k_values = sorted({min(k, len(source)) for k in task.settings.neighbors.grid})
        best_scorer = max((replace(scorer, k=k) for k in k_values), key=compute_validation_f1)
    task.notes["k"] = best_scorer.k
    return best_scorer
