import pytest
import synthetic_corpora

from otnn.corpora.download import fetch_dataset
from otnn.corpora.merging import merge_corpora
from otnn.corpora.store import read_corpus
from otnn.corpora.transfer_data import TransferData
from otnn.corpora.user_corpus import build_corpus_from_lists
from otnn.errors import OtnnError
from otnn.settings.keys import validate_settings

TARGET = synthetic_corpora.create_corpus("small", 200, 2)


def test_merge_corpora_shares_identical_classes():
    first, second = synthetic_corpora.create_corpus("a", 30, 1), synthetic_corpora.create_corpus("b", 30, 1)
    merged = merge_corpora([first, second])
    assert (merged.name, merged.labels.names) == ("a+b", ("fine", "abuse"))
    assert merged.rows["label"].tolist() == 2 * first.rows["label"].tolist() and merged.rows["id"].is_unique


def test_merge_corpora_preserves_harmful_mapping(tmp_path):
    fetch_dataset("demo-forum", tmp_path / "demo-forum")
    forum, numeric_corpus = (
        read_corpus(tmp_path, "demo-forum"),
        build_corpus_from_lists("n", ["x", "y"], ["1", "0"], ["0"]),
    )
    merged = merge_corpora([numeric_corpus, forum])
    mapping = merged.labels.map_classes_to(TARGET.labels)
    assert [mapping[label] for label in merged.rows["label"]] == [0, 1, *forum.rows["label"]]
    assert merged.note == f"demo-forum: {forum.note}"


def test_merge_corpora_has_no_mapping_without_harmful_classes():
    merged = merge_corpora(
        [
            synthetic_corpora.create_corpus("a", 30, 1),
            synthetic_corpora.create_corpus("topics", 30, 1, tuple(synthetic_corpora.CLASS_WORDS)),
        ]
    )
    assert merged.labels.map_classes_to(TARGET.labels) is None


def test_held_out_texts_are_excluded_from_every_source():
    data = TransferData.split(
        merge_corpora([synthetic_corpora.create_corpus("a", 30, 1), synthetic_corpora.create_corpus("copy", 200, 2)]),
        TARGET,
        None,
        0,
    )
    training_hashes = set(data.source.rows["key"][data.source.rows["part"] == "train"])
    assert training_hashes >= set(data.get_rows("train")["key"])
    assert not training_hashes & {*data.get_rows("validation")["key"], *data.get_rows("test")["key"]}


@pytest.mark.parametrize(
    ("source", "message"), [(["a", "t"], "both source and target"), ("a+a", "twice"), ([], "source")]
)
def test_pair_rejects_invalid_source_list(source, message):
    with pytest.raises(OtnnError, match=message):
        validate_settings({"pairs": [{"source": source, "target": "t"}]})
