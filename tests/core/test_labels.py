import json

from otnn.core.labels import LabelSchema
from otnn.corpora.builtin_readers import DAVIDSON, HATE, OLID_VIEWS


def test_map_classes_matches_harmful_classes_of_binary_target():
    assert DAVIDSON.map_classes_to(HATE) == [1, 1, 0]
    assert LabelSchema(("fine", "abuse"), ("abuse",)).map_classes_to(HATE) == [0, 1]


def test_map_classes_matches_other_classes_by_name():
    assert LabelSchema(("grp", "oth", "ind")).map_classes_to(OLID_VIEWS["olid-c"][0]) == [1, 2, 0]
    assert HATE.map_classes_to(OLID_VIEWS["olid-b"][0]) is None
    assert HATE.map_classes_to(DAVIDSON) is None


def test_find_class_index_matches_members_after_round_trip():
    labels = LabelSchema(("ok", "insult+threat"), ("insult+threat",), (("ok",), ("insult", "threat")))
    loaded = LabelSchema.from_dict(json.loads(json.dumps(labels.to_dict())))
    assert loaded == labels
    file_labels = [" OK", "Threat", "insult+threat", 1.0, False, "spam", ""]
    assert [loaded.find_class_index(label) for label in file_labels] == [0, 1, 1, None, None, None, None]


def test_find_class_index_matches_numeric_class_names():
    labels = LabelSchema(("1", "0"), ("0",))
    assert [labels.find_class_index(label) for label in ("0", "1.0", "true")] == [1, 0, None]
