"""One reader for each built-in corpus. Parsing also validates the columns and labels of a user's copy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from otnn.core.labels import LabelSchema
from otnn.corpora.catalog import DATASETS, Dataset, get_dataset_name
from otnn.corpora.corpus import Corpus, complete_rows, hash_to_unit_interval
from otnn.errors import OtnnError
from otnn.storage.hashing import hash_file

HATE = LabelSchema(("non-hate", "hate"), ("hate",), (("nothate", "none"), ("sexism", "racism")))
DEMO = LabelSchema(("ok", "offensive"), ("offensive",))
TOXCOM = LabelSchema(("clean", "toxic"), ("toxic",))
DAVIDSON = LabelSchema(("hate", "offensive", "neither"), ("hate", "offensive"))
EDOS = LabelSchema(("not sexist", "sexist"), ("sexist",))
HATECHECK = LabelSchema(("non-hateful", "hateful"), ("hateful",))
_OFFENSIVE = ("OFF/UNT", "OFF/TIN/IND", "OFF/TIN/GRP", "OFF/TIN/OTH")
OLID = LabelSchema(("NOT", *_OFFENSIVE), _OFFENSIVE)
# Each level's classes, and the mapping from joint classes to them. A level excludes rows of unmapped classes.
OLID_VIEWS = {
    "olid-a": (LabelSchema(("NOT", "OFF"), ("OFF",)), {0: 0, 1: 1, 2: 1, 3: 1, 4: 1}),
    "olid-b": (LabelSchema(("UNT", "TIN")), {1: 0, 2: 1, 3: 1, 4: 1}),
    "olid-c": (LabelSchema(("IND", "GRP", "OTH")), {2: 0, 3: 1, 4: 2}),
}
FLAGS = {
    "toxcom": ("toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate"),
    "demo-forum": ("insult", "threat", "profanity", "exclusion"),
}
# Bose et al. used 10,900 unlisted tweets, of which 26.8% are hate and almost none racism.
WASEEM_SAMPLE_SIZES = {"sexism": 2_920, "none": 7_980}


def read_builtin_corpus(name: str, paths: Sequence[Path]) -> Corpus:
    """Parse the corpus `name` from `paths`, which are in catalog order.

    Raises:
        OtnnError: The files do not have the corpus's columns and labels.
    """
    dataset = DATASETS[get_dataset_name(name)]
    labels, read_rows = _READERS[dataset.name]
    rows = read_rows(*paths)
    notes = [dataset.note]
    if not _matches_publisher(dataset, paths, len(rows)):
        notes.append(f"a copy of {len(rows):,} rows, not the publisher's file")
    if name == "waseem":
        sampled_rows = _sample_waseem_rows(rows)
        notes.append(f"{len(sampled_rows):,} of the copy's {len(rows):,} tweets")
        rows = sampled_rows
    rows = complete_rows(rows)
    for class_index, class_name in enumerate(labels.names):
        if not (rows["label"] == class_index).any():
            raise OtnnError(f"{paths[0]} has no row of the class '{class_name}'.")
    note = "; ".join(filter(None, notes))
    corpus = Corpus(
        name, rows, labels, FLAGS.get(name, ()), dataset.credit, dataset.license, note, is_user_corpus=False
    )
    return _select_olid_level(corpus) if name in OLID_VIEWS else corpus


def _matches_publisher(dataset: Dataset, paths: Sequence[Path], row_count: int) -> bool:
    """Compare the row count and the checksums, where the catalog has them."""
    if dataset.row_count not in (None, row_count):
        return False
    return all(file.sha256 == hash_file(path) for file, path in zip(dataset.files, paths, strict=True) if file.sha256)


def _read_columns(
    path: Path, required_columns: Mapping[str, str], optional_columns: Mapping[str, str] = {}, **csv_options: Any
) -> pd.DataFrame:
    """Read columns as unparsed strings. Both mappings are from the file's column name to the result's."""
    try:
        table = pd.read_csv(path, dtype=str, na_filter=False, encoding="utf-8-sig", **csv_options)
    except UnicodeDecodeError:
        raise OtnnError(f"{path} is not UTF-8 text.") from None
    except ValueError as error:
        cause = " ".join(str(error).split())
        raise OtnnError(f"{path} is not a table in the publisher's format ({cause}).") from None
    table.columns = table.columns.str.strip().str.lower()
    if missing_columns := [name for name in required_columns if name not in table]:
        raise OtnnError(f"{path} has no column '{missing_columns[0]}' (separator {csv_options.get('sep', ',')!r}).")
    new_names = dict(required_columns)
    new_names |= {name: new_name for name, new_name in optional_columns.items() if name in table}
    return table[list(new_names)].rename(columns=new_names).reset_index(drop=True)


def _map_values(values: pd.Series, mapping: Mapping[str, Any], path: Path) -> pd.Series:
    """Apply `mapping`, ignoring case and surrounding whitespace. An unmapped value is an error."""
    lowercase_mapping = {key.lower(): value for key, value in mapping.items()}
    mapped_values = values.str.strip().str.lower().map(lowercase_mapping)
    if mapped_values.isna().any():
        row_index = int(mapped_values.isna().argmax())
        value = values.iloc[row_index][:30]
        raise OtnnError(f"Row {row_index + 1} of {path} has {value!r}; expected one of: {', '.join(mapping)}.")
    return mapped_values


def _encode_labels(values: pd.Series, names: Sequence[str], path: Path) -> pd.Series:
    """Replace each value with its index in `names`."""
    return _map_values(values, {name: index for index, name in enumerate(names)}, path)


def _read_ethos(path: Path) -> pd.DataFrame:
    rows = _read_columns(path, {"comment": "text", "ishate": "label"}, sep=";")
    hate_fractions = pd.to_numeric(rows["label"], errors="coerce")
    invalid_values = rows["label"][~hate_fractions.between(0, 1)]
    if not invalid_values.empty:
        raise OtnnError(f"isHate in {path} must be a number from 0 to 1; got {invalid_values.iloc[0][:30]!r}.")
    return rows.assign(label=hate_fractions >= 0.5)


def _read_split_file(path: Path, label_column: str, label_names: tuple[str, ...]) -> pd.DataFrame:
    """Read a file whose `split` column has the publisher's splits."""
    rows = _read_columns(path, {"text": "text", label_column: "label", "split": "part"})
    split_names = _map_values(rows["part"], {"train": "train", "dev": "validation", "test": "test"}, path)
    return rows.assign(label=_encode_labels(rows["label"], label_names, path), part=split_names)


def _read_hatemoji(*paths: Path) -> pd.DataFrame:
    """A contrast pair is one group, so that it is not divided between training and validation rows."""
    columns = {"entry_id": "id", "matched_id": "matched_id", "text": "text", "label_gold": "label"}
    rows = pd.concat(
        _read_single_label(path, columns, ("0", "1")).assign(part=split_name)
        for path, split_name in zip(paths, ("train", "validation", "test"), strict=True)
    )
    groups = ["+".join(sorted(pair)) for pair in zip(rows["id"], rows["matched_id"], strict=True)]
    return rows.drop(columns="matched_id").assign(group=groups)


def _read_waseem(path: Path) -> pd.DataFrame:
    rows = _read_columns(path, {"text": "text", "label": "category"}, {"tweet_id": "id"})
    rows["category"] = _map_values(rows["category"], {name: name for name in ("none", "sexism", "racism")}, path)
    rows = rows[rows["text"].str.strip() != ""]  # A deleted tweet has an id and a label, but no text.
    return complete_rows(rows.assign(label=rows["category"] != "none"))


def _sample_waseem_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Sample `WASEEM_SAMPLE_SIZES` by hash rank, or keep all rows if a category has too few."""
    counts = rows["category"].value_counts()
    if all(counts.get(category, 0) >= size for category, size in WASEEM_SAMPLE_SIZES.items()):
        ranks = hash_to_unit_interval(rows["id"], "waseem").groupby(rows["category"]).rank(method="first")
        rows = rows[ranks <= rows["category"].map(WASEEM_SAMPLE_SIZES)]
    return rows.drop(columns="category")


def _read_olid(train_path: Path, test_path: Path, *test_label_paths: Path) -> pd.DataFrame:
    level_columns = {f"subtask_{level}": level for level in "abc"}
    train_rows = _read_columns(train_path, {"id": "id", "tweet": "text", **level_columns}, sep="\t")
    test_rows = _read_columns(test_path, {"id": "id", "tweet": "text"}, sep="\t")
    for level, label_path in zip("abc", test_label_paths, strict=True):
        label_rows = _read_columns(label_path, {"id": "id", "label": "label"}, names=["id", "label"])
        labels_by_id = dict(zip(label_rows["id"], label_rows["label"], strict=True))
        test_rows[level] = test_rows["id"].map(labels_by_id).fillna("NULL")
    return pd.concat(
        [_join_olid_levels(train_rows, "train", train_path), _join_olid_levels(test_rows, "test", test_path)]
    )


def _join_olid_levels(rows: pd.DataFrame, split_name: str, path: Path) -> pd.DataFrame:
    joint_names = rows["a"] + "/" + rows["b"] + "/" + rows["c"]
    joint_names = joint_names.str.replace(r"(/NULL|/)+$", "", regex=True)
    return rows[["id", "text"]].assign(label=_encode_labels(joint_names, OLID.names, path), part=split_name)


def _select_olid_level(joint_corpus: Corpus) -> Corpus:
    labels, class_mapping = OLID_VIEWS[joint_corpus.name]
    rows = joint_corpus.rows[joint_corpus.rows["label"].isin(class_mapping)]
    rows = complete_rows(rows.assign(label=rows["label"].map(class_mapping)))
    return replace(joint_corpus, rows=rows, labels=labels, joint_rows=joint_corpus.rows)


def _read_multi_label(path: Path, text_column: str, flags: tuple[str, ...]) -> pd.DataFrame:
    """Read one 0/1 column for each flag. A row is positive if any flag is set."""
    rows = _read_columns(path, {text_column: "text", **{flag: flag for flag in flags}}, {"id": "id"})
    for flag in flags:
        rows[flag] = _encode_labels(rows[flag], ("0", "1"), path).astype("int64")
    return rows.assign(label=rows[list(flags)].any(axis=1))


def _read_single_label(path: Path, columns: Mapping[str, str], label_names: tuple[str, ...]) -> pd.DataFrame:
    rows = _read_columns(path, columns)
    return rows.assign(label=_encode_labels(rows["label"], label_names, path))


def _read_hatecheck(path: Path, id_column: str) -> pd.DataFrame:
    columns = {id_column: "id", "test_case": "text", "label_gold": "label"}
    return _read_single_label(
        path, columns | {name: name for name in ("functionality", "target_ident")}, HATECHECK.names
    )


_DAVIDSON_COLUMNS = {"tweet": "text", "class": "label"}
_DEMO_CHAT_COLUMNS = {"id": "id", "text": "text", "label": "label"}
_READERS: dict[str, tuple[LabelSchema, Callable[..., pd.DataFrame]]] = {
    "ethos": (HATE, _read_ethos),
    "vidgen": (HATE, partial(_read_split_file, label_column="label", label_names=("nothate", "hate"))),
    "edos": (EDOS, partial(_read_split_file, label_column="label_sexist", label_names=EDOS.names)),
    "gahd": (HATE, partial(_read_split_file, label_column="label", label_names=("0", "1"))),
    "hatemoji": (HATE, _read_hatemoji),
    "waseem": (HATE, _read_waseem),
    "olid": (OLID, _read_olid),
    "toxcom": (TOXCOM, partial(_read_multi_label, text_column="comment_text", flags=FLAGS["toxcom"])),
    "davidson": (DAVIDSON, partial(_read_single_label, columns=_DAVIDSON_COLUMNS, label_names=("0", "1", "2"))),
    "hatecheck": (HATECHECK, partial(_read_hatecheck, id_column="case_id")),
    "hatecheck-de": (HATECHECK, partial(_read_hatecheck, id_column="mhc_case_id")),
    "hatecheck-es": (HATECHECK, partial(_read_hatecheck, id_column="mhc_case_id")),
    "demo-forum": (DEMO, partial(_read_multi_label, text_column="text", flags=FLAGS["demo-forum"])),
    "demo-chat": (DEMO, partial(_read_single_label, columns=_DEMO_CHAT_COLUMNS, label_names=DEMO.names)),
}
