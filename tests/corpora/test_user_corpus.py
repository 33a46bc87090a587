import json

import pandas as pd
import pytest
from user_corpora import FILE_DIRECTORY, generate_rows, get_split_names

from otnn.corpora.catalog import list_stored_corpora
from otnn.corpora.store import read_corpus
from otnn.corpora.user_corpus import build_corpus_from_lists
from otnn.errors import OtnnError
from otnn.storage.hashing import hash_directory_files


def test_add_corpus_gives_same_rows_for_every_format(corpus_factory):
    rows = [(f"comment {number}", float(number % 2)) for number in range(40)] + [("no label", None)]
    corpora = [corpus_factory(rows, suffix=suffix)[1] for suffix in ("csv", "xlsx", "jsonl", "parquet")]
    assert len({corpus.fingerprint for corpus in corpora}) == 1
    assert (corpora[0].labels.names, len(corpora[0].rows)) == (("0", "1"), 40)


def test_add_corpus_stores_only_named_columns(corpus_factory):
    rows = [(*row, index, "a@example.com", "en") for index, row in enumerate(generate_rows(ok=20, abuse=20))]
    columns = ("text", "label", "id", "email", "language")
    _, corpus, directory = corpus_factory(rows, columns, positive=["abuse"], kept_columns=("language",))
    assert list(hash_directory_files(directory).keys() - {"reading.json"}) == ["rows.parquet"]
    assert list(pd.read_parquet(directory / "rows.parquet")) == ["text", "label", "split", "id", "language"]
    assert "email" not in (directory / "reading.json").read_text()
    assert list(corpus.rows) == ["id", "text", "label", "key", "part"]
    (directory.parent / ".temporary").mkdir()
    assert list_stored_corpora(directory.parent) == ["mine"]
    assert corpus.labels.names == ("ok", "abuse")
    assert corpus.rows.set_index("text").loc["abuse comment 0", "label"] == 1


def test_summary_counts_rows_blanks_and_votes(corpus_factory):
    irregular_rows = [("x", " OK "), ("X ", "A buse"), ("y", "OK"), ("z", "abuse"), ("z", "abuse")]
    irregular_rows += [("unlabeled", ""), ("also", "N/A"), ("", "ok"), ("", "")]
    summary, corpus, _ = corpus_factory(
        generate_rows(ok=380, abuse=20) + irregular_rows, ("Comment", "Verdict"), positive=["ABUSE"]
    )
    assert summary.class_counts == {"ok": 381, "abuse": 21}
    assert "2 without a label and 1 without text" in str(summary)
    assert "1 repeats of a text merged by majority; 1 tied texts left out" in str(summary)
    assert len(get_split_names(corpus)) == 402
    assert corpus.rows["id"].is_unique
    assert "text 'Comment', label 'Verdict'" in str(summary)
    assert "abuse 21 (5%)" in str(summary)


def test_add_corpus_keeps_or_merges_three_classes(corpus_factory):
    rows = generate_rows(ok=30, insult=20, threat=20)
    labels = corpus_factory(rows)[1].labels
    assert (labels.names, labels.harmful) == (("insult", "ok", "threat"), ())
    summary, merged, _ = corpus_factory(rows + generate_rows(slur=2), positive=["threat", "insult", "slur"])
    assert summary.class_counts == {"ok": 30, "insult+slur+threat": 42}
    assert merged.labels.find_class_index("Threat") == 1


def test_negative_and_ignore_give_every_label_a_side(corpus_factory):
    rows = generate_rows(fine=20, spam=5, abuse=20, unsure=7)
    summary, corpus, _ = corpus_factory(rows, positive=["abuse"], negative=["FINE", "spam"], ignored=["unsure"])
    assert summary.class_counts == {"fine+spam": 25, "abuse": 20}
    assert "7 rows, left out" in str(summary)
    assert corpus.labels.find_class_index("unsure") is None


@pytest.mark.parametrize(
    ("column", "options", "expected"),
    [("Is Toxic", {}, "1"), ("hate_speech", {}, "1"), ("label", {}, "1"), ("approved", {"positive": ["0"]}, "0")],
)
def test_boolean_labels_take_side_from_column_name_or_option(corpus_factory, column, options, expected):
    rows = generate_rows(**{"0": 20, "1": 20})
    assert corpus_factory(rows, ("text", column), **options)[1].labels.harmful == (expected,)


@pytest.mark.parametrize("column", ["approved", "not_toxic", "verdict", "class"])
def test_boolean_labels_require_positive_in_other_columns(corpus_factory, column):
    with pytest.raises(OtnnError, match=f"'{column}' does not say which of '0', '1' is harmful"):
        corpus_factory(generate_rows(**{"0": 20, "1": 20}), ("text", column))


@pytest.mark.parametrize(
    ("file_name", "positive", "expected"),
    [
        ("votes.csv", "rude", {"fine": 12, "rude": 12}),
        ("doccano.jsonl", "rude", {"fine": 12, "rude": 12}),
        ("labelstudio.json", "rude", {"fine": 12, "rude": 12}),
        ("prodigy-binary.jsonl", "RUDE", {"FINE+not RUDE": 18, "RUDE": 12}),
    ],
)
def test_annotation_export_gives_one_row_for_each_labeled_text(corpus_factory, file_name, positive, expected):
    assert corpus_factory(FILE_DIRECTORY / file_name, positive=[positive])[0].class_counts == expected


def test_row_with_several_labels_is_positive_if_any_is(corpus_factory):
    rows = [(text, [label]) for text, label in generate_rows(fine=12, insult=12, spam=12)]
    rows += [("both", ["spam", "insult"]), ("neither", ["spam", "fine"])]
    with pytest.raises(OtnnError, match="several labels"):
        corpus_factory(rows, suffix="jsonl")
    with pytest.raises(OtnnError, match=r"'spam' \(14\), 'fine' \(13\)"):
        corpus_factory(rows, suffix="jsonl", positive=["insult"])
    summary = corpus_factory(rows, suffix="jsonl", positive=["insult"], negative=["fine", "spam"])[0]
    assert summary.class_counts == {"fine+spam": 25, "insult": 13}


def test_joined_labels_never_become_harmless_by_default(corpus_factory):
    with pytest.raises(OtnnError, match=r"without a side: .*'fine' \(12\).*#"):
        corpus_factory(FILE_DIRECTORY / "doccano-multilabel.csv", positive=["insult"])


def test_comment_text_never_becomes_class_name(corpus_factory, tmp_path):
    lines = [f"{text},{label}," for text, label in generate_rows(fine=12, abusive=12)]
    (tmp_path / "comma.csv").write_text("\n".join(["text,label,notes", *lines, "well, you are a clown,abusive"]))
    with pytest.raises(OtnnError, match=r"'you are a clown' \(1\)"):
        corpus_factory(tmp_path / "comma.csv", positive=["abusive"])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (generate_rows(yes=20, no=20), {}, "--positive"),
        (generate_rows(ok=20, bad=20), {"positive": ["toxic"]}, "'toxic' is not among the labels"),
        (generate_rows(ok=20, bad=20), {"positive": ["ok", "bad"]}, "leaves one class"),
        (generate_rows(ok=20, spam=20, bad=9), {}, "at least 10 rows.*'bad' has 9"),
        (generate_rows(ok=20, toxic=20, toxci=1), {"positive": ["toxic"]}, r"'ok' \(20\), 'toxci' \(1\)"),
        (generate_rows(ok=20, bad=20, x=1), {"positive": ["bad"], "negative": ["ok"]}, r"without a side: 'x' \(1\)\."),
        (generate_rows(ok=20, bad=20), {"positive": ["bad"], "ignored": ["BAD"]}, "Both --positive and --ignore"),
        (generate_rows(ok=20, bad=20, x=20), {"negative": ["ok"]}, "--negative needs --positive"),
        (generate_rows(true=20), {"ignored": ["true"]}, "No row remains: 20 have an ignored label"),
        (generate_rows(true=20, false=20), {"is_train_only": True}, "Add a random sample first"),
        (generate_rows(true=20, false=20), {"group_column": "author"}, "no column 'author'"),
        (generate_rows(true=20, false=20), {"kept_columns": ("key",)}, "--keep-column 'key'"),
        (generate_rows(ok=20), {}, "two or more classes"),
        (generate_rows(ok=20), {"label_column": "grade"}, "no column 'grade'"),
        ([("a", "b", "c")], {"columns": ("text", "ann", "bob")}, "--label-column"),
        ([("a", "b", "soon")], {"columns": ("text", "label", "split")}, "'split' .* has 'soon'"),
        (generate_rows(ok=20), {"name": "../up"}, "cannot name a corpus"),
    ],
)
def test_add_corpus_rejects_invalid_input(corpus_factory, rows, options, message):
    with pytest.raises(OtnnError, match=message):
        corpus_factory(rows, **options)


def test_add_corpus_rejects_too_many_rows(corpus_factory, monkeypatch):
    monkeypatch.setattr("otnn.tabular.labeled.MAX_ROW_COUNT", 30)
    with pytest.raises(OtnnError, match="limit of 30 rows"):
        corpus_factory(generate_rows(true=20, false=20))


def test_split_is_stable_under_sorting_relabeling_and_growth(corpus_factory):
    rows = generate_rows(false=150, true=50)
    first = corpus_factory(rows)[1]
    assert corpus_factory(rows[::-1])[1].fingerprint == first.fingerprint
    changed = [(text, "true") for text, _ in rows[:60]] + rows[60:] + [(f"new {n}", "false") for n in range(300)]
    assert get_split_names(first).items() <= get_split_names(corpus_factory(changed)[1]).items()


def test_split_column_overrides_hash(corpus_factory):
    predefined_splits = ["Test" if number % 4 == 0 else "train" for number in range(200)]
    rows = [
        (*row, split_name)
        for row, split_name in zip(generate_rows(false=100, true=100), predefined_splits, strict=True)
    ]
    summary, corpus, _ = corpus_factory([*rows, ("FALSE comment 0", "false", "train")], ("text", "label", "Split"))
    split_names = get_split_names(corpus)
    assert {text.lower() for text in split_names if split_names[text] == "test"} == {
        text for text, _, split_name in rows if split_name == "Test"
    }
    assert 15 < len(summary.split.validation) < 45
    assert summary.vote_counts.merged_count == 1


def test_build_corpus_from_lists_encodes_labels():
    corpus = build_corpus_from_lists("lists", ["a", "b", "c"], pd.Series([True, False, True]))
    assert dict(zip(corpus.rows["text"], corpus.rows["label"], strict=True)) == {"a": 1, "b": 0, "c": 1}
    assert build_corpus_from_lists("lists", "ab", [2, 7], positive_labels=[2]).labels.names == ("7", "2")
    with pytest.raises(OtnnError, match="one label for each text"):
        build_corpus_from_lists("lists", ["a"], [0, 1])


def test_reading_options_keep_stored_keys(corpus_factory):
    directory = corpus_factory(generate_rows(ok=20, bad=20), positive=["bad"])[2]
    stored = json.loads((directory / "reading.json").read_text())
    assert list(stored) == ["format", "files", "positive", "negative", "ignored"]
    assert (stored["format"], stored["positive"], stored["negative"]) == (2, ["bad"], ["ok"])
    file_keys = ["sha256", "sheet", "text_column", "label_column", "group_column", "kept_columns", "ignored"]
    assert list(stored["files"][0]) == file_keys


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"format": 3}', "format 3.*Upgrade otnn"), ('{"format": 1, "files": []}', "positive"), ("{", "not valid JSON")],
)
def test_read_corpus_rejects_invalid_reading_options(corpus_factory, content, message):
    directory = corpus_factory(generate_rows(true=20, false=20))[2]
    (directory / "reading.json").write_text(content)
    with pytest.raises(OtnnError, match=message):
        read_corpus(directory.parent, directory.name)


def test_saved_corpus_keeps_stored_keys(tmp_path):
    build_corpus_from_lists("lists", "ab", [0, 1]).save(tmp_path)
    stored = json.loads((tmp_path / "corpus.json").read_text())
    assert list(stored) == ["name", "flags", "credit", "licence", "note", "own", "labels", "family"]
    assert stored["labels"] == {"names": ["0", "1"], "harmful": ["1"], "members": [["0"], ["1"]]}
