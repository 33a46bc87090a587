"""Votes and label sides, as `otnn evaluate` applies them."""

from collections import Counter

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otnn.core.labels import LabelSchema
from otnn.corpora.file_labels import encode_file_labels
from otnn.corpora.label_sides import LabelSides
from otnn.errors import OtnnError
from otnn.tabular.labeled import read_labeled_rows

NAMED = LabelSchema(("fine", "insult+threat"), ("insult+threat",), (("fine",), ("insult", "threat")))
APPROVED = LabelSchema(("1", "0"), ("0",), (("1",), ("0",)))
THREE_CLASSES = LabelSchema(("fine", "insult", "threat"))


@pytest.fixture
def encode_labels(tmp_path):
    def encode(labels, schema, column="label", **sides):
        texts = [f"text {index}" for index in range(len(labels))]
        pd.DataFrame({"text": texts, column: labels}).to_csv(tmp_path / "rows.csv", index=False)
        rows, _ = encode_file_labels(read_labeled_rows(tmp_path / "rows.csv"), schema, LabelSides(**sides))
        return rows["label"].tolist()

    return encode


@pytest.mark.parametrize(
    ("labels", "schema", "options", "expected"),
    [
        (["Threat", "fine", "insult+threat"], NAMED, {}, [1, 0, 1]),
        (["slur", "spam", "threat"], NAMED, {"positive": ("slur",), "negative": ("spam",)}, [1, 0, 1]),
        (["threat", "unsure", "fine"], NAMED, {"ignored": ("unsure", "threat")}, [0]),
        (["threat", "unsure", "fine"], THREE_CLASSES, {"ignored": ("unsure",)}, [2, 0]),
        ([1, 0], NAMED, {}, [1, 0]),
        ([True, False], NAMED, {"column": "approved", "positive": ("false",)}, [0, 1]),
        ([1, 0], APPROVED, {}, [0, 1]),
        ([1, 0], APPROVED, {"column": "toxic"}, [1, 0]),
    ],
)
def test_labels_map_to_classes(encode_labels, labels, schema, options, expected):
    assert encode_labels(labels, schema, **options) == expected


@pytest.mark.parametrize(
    ("labels", "schema", "options", "message"),
    [
        (["insult", "unsure", "unsure"], NAMED, {}, r"also has 'unsure' \(2\)"),
        ([1, 0], NAMED, {"column": "approved"}, "'approved' does not say"),
        (["fine"], NAMED, {"positive": ("fine",)}, "stored as negative"),
        (["fine"], THREE_CLASSES, {"positive": ("fine",)}, "do not apply"),
    ],
)
def test_labels_without_class_are_rejected(encode_labels, labels, schema, options, message):
    with pytest.raises(OtnnError, match=message):
        encode_labels(labels, schema, **options)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from(["fine", "insult", "threat"])), max_size=16))
def test_votes_equal_majority_by_class_in_any_order(votes):
    votes = [*votes, ("single", "fine")]
    margins = Counter()
    for text, label in votes:
        margins[text] += -1 if label == "fine" else 1
    for ordered_votes in (votes, votes[::-1]):
        rows, counts = encode_file_labels(pd.DataFrame(ordered_votes, columns=["text", "label"]), NAMED)
        expected = sorted((text, int(margin > 0)) for text, margin in margins.items() if margin)
        assert sorted(zip(rows["text"], rows["label"], strict=True)) == expected
        assert counts.tie_count == list(margins.values()).count(0)
        assert counts.merged_count == sum(margins[text] != 0 for text, _ in votes) - len(rows)
