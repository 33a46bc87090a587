import json
from collections import Counter

import pandas as pd
import pytest
from table_files import SAMPLE_DIRECTORY, load_table, read_table, write_file

from otnn.corpora.label_sides import LabelSides
from otnn.corpora.user_corpus import AddOptions, add_user_corpus
from otnn.errors import OtnnError


def write_records(directory, records):
    return write_file(directory, "".join(json.dumps(record) + "\n" for record in records), "export.jsonl")


def read_votes(path, label_column="label"):
    table, rows = load_table(path)
    labels = [table.extract_label(row, table.columns.index(label_column)) for row in rows]
    return list(zip(table.extract_texts(rows), labels, strict=True))


def create_annotation(was_cancelled=False, **choices_by_question):
    results = [
        {"from_name": question, "to_name": "text", "type": "choices", "value": {"choices": choices}}
        for question, choices in choices_by_question.items()
    ]
    return {"completed_by": 1, "was_cancelled": was_cancelled, "result": results}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("labelstudio.json", {"rude": 12, "fine": 12}),
        ("doccano.jsonl", {"rude": 12, "fine": 12, "": 12}),
        ("prodigy-binary.jsonl", {"RUDE": 12, "FINE": 12, "not RUDE": 6, "": 2}),
    ],
)
def test_export_has_expected_label_counts(name, expected):
    assert Counter(label for _, label in read_votes(SAMPLE_DIRECTORY / name)) == expected


def test_label_studio_gives_one_row_per_annotation(tmp_path):
    annotations = [create_annotation(tone=["rude", "spam"]), create_annotation(True, tone=["rude"])]
    tasks = [
        {"data": {"text": "a", "label": "imported"}, "annotations": [], "predictions": annotations},
        {"data": {"text": "b", "label": "imported"}, "annotations": [*annotations, create_annotation(tone=["fine"])]},
    ]
    assert read_votes(write_records(tmp_path, tasks)) == [("a", ""), ("b", ("rude", "spam")), ("b", ""), ("b", "fine")]


def test_several_questions_give_no_label_column(tmp_path):
    tasks = [{"data": {"text": "a", "label": "old"}, "annotations": [create_annotation(tone=["rude"], topic=["food"])]}]
    columns, rows = read_table(write_records(tmp_path, tasks))
    assert columns == ["id", "text", "data.label", "annotator", "tone", "topic"]
    assert rows == [[None, "a", "old", 1, "rude", "food"]]


def test_label_studio_csv_choices_are_parsed(tmp_path):
    columns = {"text": ["a", "b"], "tone": ["fine", '{"choices": ["rude", "spam"]}']}
    pd.DataFrame(columns | {"annotation_id": 1, "annotator": 1, "lead_time": 2.5}).to_csv(tmp_path / "a.csv")
    assert read_votes(tmp_path / "a.csv", "tone") == [("a", "fine"), ("b", ("rude", "spam"))]


def test_prodigy_merges_binary_answers_of_one_annotator(tmp_path):
    answers = [
        ("a", "RUDE", "accept", 1),
        ("a", "SPAM", "reject", 1),
        ("a", "RUDE", "reject", 2),
        ("b", "RUDE", "accept", 1),
        ("b", "RUDE", "accept", 1),
    ]
    tasks = [
        {"text": text, "label": label, "answer": answer, "_annotator_id": annotator, "_task_hash": 1}
        for text, label, answer, annotator in answers
    ]
    path = write_records(tmp_path, tasks)
    assert read_votes(path) == [("a", "RUDE"), ("a", "not RUDE"), ("b", "RUDE"), ("b", "RUDE")]
    assert "not RUDE" in load_table(path)[0].negative_labels


def test_prodigy_choices_count_only_if_accepted(tmp_path):
    answers = [(["RUDE"], "accept", "single"), (["RUDE"], "reject", "single"), ([], "accept", "single")]
    tasks = [
        {"text": "a", "accept": choices, "answer": answer, "config": {"choice_style": style}, "_task_hash": 1}
        for choices, answer, style in [*answers, ([], "accept", "multiple")]
    ]
    path = write_records(tmp_path, tasks)
    assert [label for _, label in read_votes(path)] == ["RUDE", "", "", "none"]
    assert load_table(path)[0].negative_labels == {"none"}


def test_argilla_responses_are_votes_and_suggestions_are_not(tmp_path):
    expected = [("a", ""), ("b", "rude"), ("b", "fine")]
    responses = [{"value": "rude", "user_id": "1"}, {"value": "fine", "user_id": "2"}]
    nested_records = [
        {"id": "1", "fields": {"text": "a"}, "responses": {}, "suggestions": {"tone": {"value": "rude"}}},
        {"id": "2", "fields": {"text": "b"}, "responses": {"tone": responses}, "suggestions": {}},
    ]
    assert read_votes(write_file(tmp_path, json.dumps(nested_records), "records.json")) == expected
    flat_columns = {
        "text": ["a", "b"],
        "tone.responses": [None, ["rude", "fine", "rude"]],
        "tone.responses.users": [None, ["1", "2", "3"]],
        "tone.responses.status": [None, ["submitted", "submitted", "discarded"]],
        "tone.suggestion": ["rude", None],
    }
    pd.DataFrame(flat_columns).to_parquet(tmp_path / "a.parquet")
    assert read_votes(tmp_path / "a.parquet") == expected


def test_argilla_1_discarded_record_has_no_label(tmp_path):
    records = [
        {"text": "a", "annotation": "rude", "annotation_agent": "1", "status": status}
        for status in ("Validated", "Discarded")
    ]
    assert read_votes(write_records(tmp_path, records)) == [("a", "rude"), ("a", "")]


def test_malformed_or_oversized_export_is_rejected(tmp_path, monkeypatch):
    tasks = [{"data": {"text": "a"}, "annotations": annotations} for annotations in ([], ["rude"])]
    with pytest.raises(OtnnError, match=r"Record 2 .* Label Studio's format"):
        read_table(write_records(tmp_path, tasks))
    monkeypatch.setattr("otnn.tabular.annotations.MAX_EXPORT_RECORD_COUNT", 10)
    with pytest.raises(OtnnError, match="limit of 10 records"):
        read_table(SAMPLE_DIRECTORY / "labelstudio.json")


def test_stored_file_keeps_its_cells(tmp_path):
    records = [{"text": text, "label": ["rude"], "answer": "reject", "_task_hash": 1} for text in ("a", ["b"])]
    rows = read_table(write_records(tmp_path, records), "text", is_format_1_file=True)[1]
    assert rows == [list(record.values()) for record in records]


def test_rejected_harmless_label_needs_explicit_side(tmp_path):
    answers = [("RUDE", "accept"), ("RUDE", "reject"), ("FINE", "reject")] * 12
    tasks = [
        {"text": f"comment {index}", "label": label, "answer": answer, "_task_hash": index}
        for index, (label, answer) in enumerate(answers)
    ]
    options = AddOptions(sides=LabelSides(("RUDE",)))
    with pytest.raises(OtnnError, match=r"without a side: 'not FINE' \(12\)"):
        add_user_corpus("mine", write_records(tmp_path, tasks), tmp_path / "mine", options)


def test_lists_are_labels_in_any_column_and_spans_are_not(tmp_path):
    path = write_records(tmp_path, [{"text": "a", "tags": ["rude"], "label": [[0, 1, "SLUR"]]}])
    assert read_votes(path, "tags") == [("a", "rude")]
    with pytest.raises(OtnnError, match="objects or spans"):
        read_votes(path)
