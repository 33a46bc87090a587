import pytest

from otnn.core.labels import LabelSchema
from otnn.errors import OtnnError
from otnn.registry.class_changes import list_new_harmful_labels, map_unchanged_classes


def create_binary_schema(negative_labels, positive_labels):
    members = (tuple(negative_labels.split()), tuple(positive_labels.split()))
    names = tuple("+".join(labels) for labels in members)
    return LabelSchema(names, names[1:], members)


MODEL_LABELS = create_binary_schema("fine spam", "abuse")


@pytest.mark.parametrize(
    ("corpus_labels", "expected_message"),
    [
        (create_binary_schema("fine spam abuse", "threat"), "'abuse' was harmful, and is now in 'fine.spam.abuse'"),
        (create_binary_schema("fine", "abuse spam"), "'spam' was harmless, and is now in 'abuse.spam'"),
        (create_binary_schema("fine spam", "threat"), "it flags 'abuse', which the corpus no longer has"),
        (LabelSchema(("abuse", "fine", "spam")), "from fine.spam, abuse to abuse, fine, spam"),
    ],
)
def test_changed_classes_are_rejected(corpus_labels, expected_message):
    with pytest.raises(OtnnError, match=expected_message):
        map_unchanged_classes(MODEL_LABELS, corpus_labels, "the champion")


def test_added_and_removed_labels_keep_classes():
    corpus_labels = create_binary_schema("Fine question", "abuse threat")

    assert map_unchanged_classes(MODEL_LABELS, corpus_labels, "the champion") == [0, 1]
    assert list_new_harmful_labels(MODEL_LABELS, corpus_labels) == ["threat"]


def test_reordered_classes_are_mapped():
    assert map_unchanged_classes(LabelSchema(("a", "b", "c")), LabelSchema(("c", "a", "b")), "it") == [1, 2, 0]
