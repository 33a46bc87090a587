"""A linear SVM on TF-IDF unigrams."""

import numpy as np
from sklearn.svm import LinearSVC

from otnn.inference.tfidf import TfidfLinearScorer, compute_tfidf, count_words
from otnn.inference.vocabulary import build_vocabulary
from otnn.methods.linear import extract_coefficients
from otnn.training.task import Task


def fit(task: Task) -> TfidfLinearScorer:
    subset = task.train
    with task.session.measure_time():
        vocabulary = build_vocabulary(subset.texts)
        counts = count_words(subset.texts, vocabulary)
        document_frequencies = (counts > 0).sum(axis=0)
        idf = np.log((1 + len(subset)) / (1 + document_frequencies)) + 1
        class_weight = "balanced" if task.settings.train.class_weights else None
        svm = LinearSVC(class_weight=class_weight, random_state=task.seed)
        svm.fit(compute_tfidf(counts, idf), subset.labels)
    return TfidfLinearScorer(vocabulary, idf, *extract_coefficients(svm))
