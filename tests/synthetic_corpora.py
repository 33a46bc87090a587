"""Synthetic corpora that a tiny model can learn: each text mixes class-specific words with shared ones."""

import csv
import random

import pandas as pd

from otnn.corpora.transfer_data import TransferData
from otnn.corpora.user_corpus import build_corpus_from_lists

CLASS_WORDS = {
    "fine": ["lovely", "thanks", "kind"],
    "abuse": ["idiot", "loser", "clown"],
    "spam": ["cheap", "offer", "click"],
}
FILLERS = [f"w{number}" for number in range(40)]
WORDS = [*FILLERS, *(word for words in CLASS_WORDS.values() for word in words)]
FAST_SETTINGS = {
    "train.epochs": 4,
    "train.batch_size": 16,
    "train.learning_rate": 3e-3,
    "train.precision": "fp32",
    "train.device": "cpu",
    "source_stage.learning_rate": 3e-3,
    "ot.k": 20,
}


def generate_rows(count, seed, classes=("fine", "abuse"), noise=0.0, shares=None):
    """Return (text, label) pairs. A fraction `noise` has a random class's words; `shares` are class weights."""
    generator = random.Random(seed)
    labels = (
        generator.choices(classes, shares, k=count) if shares else [classes[i % len(classes)] for i in range(count)]
    )
    rows = []
    for label in labels:
        word_class = generator.choice(classes) if generator.random() < noise else label
        words = generator.choices(CLASS_WORDS[word_class], k=4) + generator.choices(FILLERS, k=generator.randint(2, 4))
        generator.shuffle(words)
        rows.append((" ".join(words), label))
    return rows


def create_corpus(name, count, seed, classes=("fine", "abuse"), **options):
    texts, labels = zip(*generate_rows(count, seed, classes, **options), strict=True)
    return build_corpus_from_lists(name, texts, labels, ["abuse"] if len(classes) == 2 else [])


def create_transfer_data(classes=("fine", "abuse"), source_classes=None, **options):
    source = create_corpus("big", 240, 1, source_classes or classes, **options)
    return TransferData.split(source, create_corpus("small", 200, 2, classes, **options), None, 0)


def write_labeled_csv(path, rows, header=("text", "label")):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read_csv(path):
    return pd.read_csv(path, dtype={"text": str, "id": str}, keep_default_na=False)
