"""`otnn data add --append`: stored labels keep their side, and stored rows their split."""

import json
import random

import pandas as pd
import pytest
from user_corpora import generate_rows, get_split_names

from otnn.corpora.splitters import HashHoldout
from otnn.corpora.store import read_corpus
from otnn.errors import OtnnError
from otnn.storage.hashing import hash_directory_files, hash_file

GROUPED_COLUMNS = ("text", "label", "author")


def assign_split_names(corpus, seed=0):
    """Return the split of each text before leak removal."""
    return dict(zip(corpus.rows["text"], HashHoldout(seed).assign_split_names(corpus.rows), strict=True))


def get_train_only_texts(corpus):
    return set(corpus.rows["text"][corpus.rows["train_only"]]) if "train_only" in corpus.rows else set()


def test_append_adds_and_relabels_idempotently(corpus_factory):
    rows = [(*row, "test" if number < 5 else "") for number, row in enumerate(generate_rows(ok=30, bad=30))]
    _, before, first = corpus_factory(rows, ("said", "label", "split"), text_column="said", positive=["bad"])
    appended = [("OK comment 0", "BAD", "train"), ("something new", "ok", "")], ("said", "label", "split")
    summary, after, second = corpus_factory(*appended, previous_directory=first)
    assert summary.class_counts == {"ok": 30, "bad": 31}
    assert "(1 earlier rows replaced)" in str(summary) and "1 rows keep the stored split" in str(summary)
    assert get_split_names(after)["OK comment 0"] == "test"
    assert set(before.rows["id"]) < set(after.rows["id"])
    repeated_summary, _, third = corpus_factory(*appended, previous_directory=second)
    assert repeated_summary.is_repeated_file
    assert hash_directory_files(third) == hash_directory_files(second)


def test_append_extends_stored_sides(corpus_factory):
    first = corpus_factory(generate_rows(ok=30, abuse=30, unsure=3), positive=["abuse"], ignored=["unsure"])[2]
    new_rows = generate_rows(threat=12, unsure=5)
    with pytest.raises(OtnnError, match=r"without a side: 'threat' \(12\)\."):
        corpus_factory(new_rows, previous_directory=first)
    summary, _, second = corpus_factory(new_rows, previous_directory=first, positive=["threat"])
    assert summary.class_counts == {"ok": 30, "abuse+threat": 42}
    summary = corpus_factory(new_rows, previous_directory=second, negative=["unsure"])[0]
    assert summary.class_counts == {"ok+unsure": 35, "abuse+threat": 42}


@pytest.mark.parametrize("options", [{"positive": ["OK"]}, {"negative": ["abuse"]}, {"ignored": ["abuse"]}])
def test_append_rejects_changed_side(corpus_factory, options):
    first = corpus_factory(generate_rows(ok=30, abuse=30), positive=["abuse"])[2]
    with pytest.raises(OtnnError, match=r"is stored as .* cannot become"):
        corpus_factory([("new", "ok")], previous_directory=first, **options)


def test_append_rejects_boolean_column_of_other_meaning(corpus_factory):
    first = corpus_factory(generate_rows(**{"0": 30, "1": 30}), ("text", "approved"), positive=["0"])[2]
    new_rows = [("new", "1"), ("newer", "0")]
    assert corpus_factory(new_rows, ("text", "approved"), previous_directory=first)[1].labels.harmful == ("0",)
    with pytest.raises(OtnnError, match="'1' is stored as negative"):
        corpus_factory(new_rows, ("text", "toxic"), previous_directory=first)
    with pytest.raises(OtnnError, match="'removed' does not say"):
        corpus_factory(new_rows, ("text", "removed"), previous_directory=first)


def test_train_only_applies_to_new_rows_and_survives_relabeling(corpus_factory):
    rows, selected_rows = generate_rows(false=60, true=40), [(f"selected {n}", "true") for n in range(50)]
    _, before, first = corpus_factory(rows)
    _, after, second = corpus_factory(rows[:50] + selected_rows, previous_directory=first, is_train_only=True)
    assert get_split_names(after) == get_split_names(before) | {text: "train" for text, _ in selected_rows}

    _, relabeled, third = corpus_factory([(text, "false") for text, _ in selected_rows], previous_directory=second)
    recreated = corpus_factory(third / "rows.parquet")[1]
    for corpus in (after, relabeled, recreated):
        assert get_train_only_texts(corpus) == {text for text, _ in selected_rows}


@pytest.mark.parametrize(
    ("columns", "values", "is_train_only"),
    [
        (("prediction", "score"), ("true", 1.0), True),
        (("score", "prediction_2", "score_2"), (17, "true", 0.5), True),
        (("score",), (0.731059,), True),
        (("score",), ("0,731059",), True),
        (("score",), (17,), False),
        (("score",), (1,), False),
        (("score",), (1 / 3,), False),
        (("score",), ("high",), False),
    ],
)
def test_own_score_column_makes_new_rows_train_only(corpus_factory, columns, values, is_train_only):
    first = corpus_factory(generate_rows(false=30, true=30))[2]
    rows = [("new", "true", *values), ("true comment 0", "false", *values)]
    corpus = corpus_factory(rows, ("text", "label", *columns), previous_directory=first)[1]
    assert get_train_only_texts(corpus) == ({"new"} if is_train_only else set())


def test_first_file_with_own_score_column_is_rejected_with_cause(corpus_factory):
    rows = [(*row, "true", 0.9) for row in generate_rows(false=30, true=30)]
    with pytest.raises(OtnnError, match=r"'score' has otnn's scores.*delete that column"):
        corpus_factory(rows, ("text", "label", "prediction", "score"))


def test_groups_stay_in_one_split_across_appends(corpus_factory):
    rows = [(*row, number % 30) for number, row in enumerate(generate_rows(false=120, true=120))]
    first = corpus_factory(rows[::4] + rows[1::4], GROUPED_COLUMNS, group_column="author")[2]
    with pytest.raises(OtnnError, match="grouped by 'author', but this file has 1 new rows"):
        corpus_factory([("new", "true")], previous_directory=first)
    second = corpus_factory([(rows[0][0], "true")], previous_directory=first)[2]
    float_rows = [(text, label, float(author)) for text, label, author in rows[2::4] + rows[3::4]]
    corpus = corpus_factory(float_rows, GROUPED_COLUMNS, previous_directory=second)[1]
    for seed in (0, 1):
        split_names = get_split_names(corpus, seed)
        assert len({(author, split_names[text]) for text, _, author in rows}) == 30


def test_test_rows_supplied_by_hash_survive_file_that_names_test_rows(corpus_factory):
    columns = ("text", "label", "split")
    _, before, first = corpus_factory([(*row, "train") for row in generate_rows(false=40, true=40)], columns)
    after = corpus_factory([("new", "true", "test")], columns, previous_directory=first)[1]
    assert get_split_names(after) == get_split_names(before) | {"new": "test"}


@pytest.mark.parametrize("seed", range(4))
def test_random_appends_keep_splits_and_separate_groups(corpus_factory, seed):
    generator = random.Random(seed)
    _, corpus, directory = corpus_factory(generate_rows(false=60, true=60))
    for round_index in range(4):
        texts = generator.sample(sorted(corpus.rows["text"]), 10) + [f"new {round_index} x{n}" for n in range(25)]
        split_choices = generator.choice([[""], ["train"], ["", "train", "validation", "test"]])
        authors = ["", *(f"author {n}" for n in range(15))]
        rows = [
            (text, generator.choice(["true", "false"]), generator.choice(authors), generator.choice(split_choices))
            for text in texts
        ]
        before, train_only_texts = assign_split_names(corpus), get_train_only_texts(corpus)
        is_train_only = generator.random() < 0.3
        summary, corpus, directory = corpus_factory(
            rows,
            (*GROUPED_COLUMNS, "split"),
            previous_directory=directory,
            group_column="author",
            is_train_only=is_train_only,
        )
        assert before.items() <= assign_split_names(corpus).items()
        assert get_train_only_texts(corpus) == train_only_texts | set(texts[10:] if is_train_only else ())
        groups = [
            set(subset["group"]) for subset in (summary.split.train, summary.split.validation, summary.split.test)
        ]
        assert sum(map(len, groups)) == len(set.union(*groups))


def test_relabeling_keeps_stored_values_of_kept_columns(corpus_factory):
    rows = [(*row, "en") for row in generate_rows(false=20, true=20)]
    first = corpus_factory(rows, ("text", "label", "language"), kept_columns=("language",))[2]
    second = corpus_factory([("true comment 0", "false")], previous_directory=first)[2]
    third = corpus_factory([("neu", "false", "de")], ("text", "label", "language"), previous_directory=second)[2]
    assert pd.read_parquet(third / "rows.parquet")["language"].value_counts().to_dict() == {"en": 40, "de": 1}


def test_format_1_opens_unchanged_and_migrates_on_append(corpus_factory, tmp_path):
    rows = [*generate_rows(ok=30, unsure=10, bad=30), ("ok comment 0", "bad")]
    rows += [(f"'@bob reply {number}", "ok") for number in range(20)]
    directory = tmp_path / "data" / "mine"
    directory.mkdir(parents=True)
    path = directory / "001-export.csv"
    pd.DataFrame(rows, columns=["text", "label"]).assign(email="a@example.com").to_csv(path, index=False)
    file = {"file": path.name, "sha256": hash_file(path), "text_column": "text", "label_column": "label"}
    (directory / "reading.json").write_text(json.dumps({"format": 1, "files": [file], "positive": ["bad"]}))

    before = read_corpus(directory.parent, "mine")
    assert sorted(before.rows["text"]) == sorted(text for text, _ in rows)
    assert before.labels.names == ("ok+unsure", "bad")
    assert corpus_factory(path, previous_directory=directory)[1].fingerprint == before.fingerprint

    _, after, migrated = corpus_factory(rows[-20:], previous_directory=directory)
    assert get_split_names(after) == {text.lstrip("'"): name for text, name in get_split_names(before).items()}
    assert len(after.rows) == len(rows)
    assert "email" not in pd.read_parquet(migrated / "rows.parquet")
