"""Helpers for the tests of user corpora."""

from pathlib import Path

from otnn.corpora.splits import split_target

FILE_DIRECTORY = Path(__file__).parent / "tabular" / "files"


def generate_rows(**counts):
    return [(f"{label} comment {number}", label) for label, count in counts.items() for number in range(count)]


def get_split_names(corpus, seed=0):
    """Return the split of each text that leak removal keeps."""
    split = split_target(corpus, None, seed)
    return {
        text: split_name
        for split_name in ("train", "validation", "test")
        for text in getattr(split, split_name)["text"]
    }
