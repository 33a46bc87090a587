import hashlib
import os
import socket
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest

from otnn.corpora.catalog import DATASETS, OLID_LEVELS, get_dataset_name, list_stored_corpora
from otnn.corpora.corpus import Corpus
from otnn.corpora.download import fetch_dataset
from otnn.corpora.splits import select_source_rows, split_target
from otnn.corpora.store import read_corpus
from otnn.errors import OtnnError
from otnn.storage.hashing import hash_directory_files
from otnn.tabular.reader import open_table

ETHOS = b"comment;isHate\nnull;0.5\nfine, thanks;0.49\n"

VIDGEN = b",text,label,split\n1,a,hate,train\n2,b,nothate,dev\n3,c,hate,test\n"


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def fetch_corpus(name, data_directory, local_path=None):
    fetch_dataset(name, data_directory / get_dataset_name(name), local_path)
    return read_corpus(data_directory, name)


@pytest.fixture
def mirror_file(tmp_path, monkeypatch):
    """The path of the Ethos file that a loopback mirror serves."""
    file = replace(DATASETS["ethos"].files[0], sha256=hashlib.sha256(ETHOS).hexdigest())
    monkeypatch.setitem(DATASETS, "ethos", replace(DATASETS["ethos"], files=(file,), row_count=2))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "www")) as server:
        monkeypatch.setenv("OTNN_CORPUS_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield write_file(tmp_path / "www" / file.url_path, ETHOS)
        server.shutdown()


def test_fetch_dataset_stores_download_and_reports_progress(mirror_file, tmp_path):
    calls = []
    fetch_dataset("ethos", tmp_path / "data/ethos", progress=lambda *call: calls.append(call))
    corpus = read_corpus(tmp_path / "data", "ethos")
    assert corpus.rows[["text", "label"]].to_numpy().tolist() == [["null", 1], ["fine, thanks", 0]]
    assert (calls[-1], corpus.note) == ((len(ETHOS), len(ETHOS)), "")


@pytest.mark.parametrize("cause", ["checksum", "404", "no connection"])
def test_failed_download_leaves_no_files_and_gives_remedy(mirror_file, tmp_path, monkeypatch, cause):
    mirror_file.write_bytes(ETHOS + b"more;1\n")
    if cause == "404":
        mirror_file.unlink()
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        if cause == "no connection":
            monkeypatch.setenv("OTNN_CORPUS_MIRROR", f"http://127.0.0.1:{closed_socket.getsockname()[1]}")
        with pytest.raises(OtnnError, match=f"{cause}.*otnn data fetch ethos --from PATH"):
            fetch_dataset("ethos", tmp_path / "data/ethos")
    assert not list((tmp_path / "data").iterdir())


@pytest.mark.parametrize("local_path", ["nested", "nested/ethos", "nested/ethos/any.name.csv", "flat"])
def test_fetch_dataset_finds_copy_from_file_or_directory(tmp_path, local_path):
    for path, content in {"nested/ethos/any.name.csv": ETHOS, "flat/e.csv": ETHOS, "flat/v.csv": VIDGEN}.items():
        write_file(tmp_path / path, content)
    corpus = fetch_corpus("ethos", tmp_path / "data", tmp_path / local_path)
    assert (tmp_path / "data/ethos/Ethos_Dataset_Binary.csv").read_bytes() == ETHOS
    assert corpus.note == "a copy of 2 rows, not the publisher's file"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("ethos", VIDGEN, "no column 'comment'"),
        ("ethos", b"comment;isHate\na;yes\n", "from 0 to 1"),
        ("vidgen", VIDGEN + b"4,d,spam,test\n", "Row 4 .* 'spam'"),
        ("vidgen", b"text,label,split\n", "no row of the class"),
        ("vidgen", b"\xff\xfe", "not UTF-8"),
        ("waseem", b"1,racism\n2,none\n", "no column 'text'"),
        ("olid", b"", "lacks olid-training"),
    ],
)
def test_fetch_dataset_rejects_invalid_copy(tmp_path, name, content, message):
    with pytest.raises(OtnnError, match=message):
        fetch_dataset(name, tmp_path / "new", write_file(tmp_path / "copy.csv", content))
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("edos", "text,label_sexist,split\na,sexist,train\nb,not sexist,dev\n"),
        ("gahd", "gahd_id,text,label,split\n1,a,1,train\n2,b,0,test\n"),
        (
            "hatecheck-de",
            "mhc_case_id,functionality,test_case,label_gold,target_ident\ng-1,f,a,hateful,x\ng-2,f,b,non-hateful,\n",
        ),
    ],
)
def test_publishers_labels_map_to_the_harmful_class(tmp_path, name, content):
    corpus = fetch_corpus(name, tmp_path / "data", write_file(tmp_path / "copy.csv", content))
    assert corpus.rows[["text", "label"]].to_numpy().tolist() == [["a", 1], ["b", 0]]
    assert corpus.labels.harmful == corpus.labels.names[1:]


def test_hatemoji_contrast_pairs_stay_in_one_split(tmp_path):
    for start, split_name in [(0, "train"), (100, "validation"), (200, "test")]:
        lines = [f"{index},text {index},{index % 2},{index ^ 1}" for index in range(start, start + 60)]
        write_file(tmp_path / "copy" / f"{split_name}.csv", "\n".join(["entry_id,text,label_gold,matched_id", *lines]))
    split = split_target(fetch_corpus("hatemoji", tmp_path / "data", tmp_path / "copy"), None, 0)
    assert len(split.test) == 60
    assert not {int(row_id) ^ 1 for row_id in split.validation["id"]} & set(map(int, split.train["id"]))


def test_missing_corpus_error_gives_remedy(tmp_path):
    with pytest.raises(OtnnError, match="otnn data fetch olid --from PATH"):
        read_corpus(tmp_path, "olid-b")
    with pytest.raises(OtnnError, match="Did you mean 'vidgen'"):
        read_corpus(tmp_path, "vidgne")
    with pytest.raises(OtnnError, match=r"no download.*Kaggle"):
        fetch_dataset("toxcom", tmp_path / "toxcom")


def test_bundled_corpora_have_provenance_note(tmp_path):
    forum, chat = fetch_corpus("demo-forum", tmp_path), fetch_corpus("demo-chat", tmp_path)
    assert forum.note == chat.note == "model-written and model-labelled"
    assert (forum.rows["label"] == forum.rows[list(forum.flags)].max(axis=1)).all()
    assert len(split_target(chat, None, 0).test) == len(chat.rows) // 4


def test_waseem_is_sampled_unless_copy_is_smaller(tmp_path):
    categories = ["none"] * 8_100 + ["sexism"] * 3_000 + ["racism"] * 50
    table = pd.DataFrame(
        {"tweet_id": range(len(categories)), "label": categories, "text": [f"a {category}" for category in categories]}
    )
    sampled_corpus = fetch_corpus("waseem", tmp_path / "a", write_file(tmp_path / "all.csv", table.to_csv()))
    assert sampled_corpus.rows["text"].value_counts().to_dict() == {"a none": 7_980, "a sexism": 2_920}
    assert (
        len(fetch_corpus("waseem", tmp_path / "b", write_file(tmp_path / "part.csv", table[::2].to_csv())).rows)
        == 5_575
    )


@pytest.fixture
def olid_corpora(tmp_path):
    categories = ["NOT\tNULL\tNULL", "OFF\tUNT\tNULL", "OFF\tTIN\tIND", "OFF\tTIN\tGRP", "OFF\tTIN\tOTH"]
    training = "".join(f'{n}\t"say ""{n}"""\t{categories[n % 5]}\n' for n in range(200))
    write_file(tmp_path / "copy/olid-training-v1.0.tsv", f"id\ttweet\tsubtask_a\tsubtask_b\tsubtask_c\n{training}")
    write_file(tmp_path / "copy/testset-levela.tsv", 'id\ttweet\n901\tsay "2"\n902\tb\n903\tc\n')
    for level, label_lines in zip(
        "abc", ["901,NOT\n902,OFF\n903,OFF\n", "902,UNT\n903,TIN\n", "903,GRP\n"], strict=True
    ):
        write_file(tmp_path / f"copy/labels-level{level}.csv", label_lines)
    fetch_dataset("olid-a", tmp_path / "data/olid", tmp_path / "copy")
    return {name: read_corpus(tmp_path / "data", name) for name in list_stored_corpora(tmp_path / "data")}


@pytest.mark.parametrize("size", [None, 100])
def test_olid_levels_share_one_split(olid_corpora, size):
    joint_split = split_target(olid_corpora["olid"], size, 3)
    assert joint_split.removed_count == 1
    for level, expected_labels in zip(OLID_LEVELS, (["NOT", "OFF", "OFF"], ["UNT", "TIN"], ["GRP"]), strict=True):
        split, names = split_target(olid_corpora[level], size, 3), olid_corpora[level].labels.names
        assert [names[label] for label in split.test["label"]] == expected_labels
        assert split.held_out_hashes == joint_split.held_out_hashes
        for level_rows, joint_rows in ((split.train, joint_split.train), (split.validation, joint_split.validation)):
            assert set(level_rows["id"]) == set(joint_rows["id"]) & set(olid_corpora[level].rows["id"])


def test_corpus_round_trip_is_byte_identical(olid_corpora, tmp_path):
    corpus = olid_corpora["olid-c"]
    corpus.save(tmp_path / "first")
    loaded = Corpus.load(tmp_path / "first")
    loaded.save(tmp_path / "second")
    assert hash_directory_files(tmp_path / "first") == hash_directory_files(tmp_path / "second")
    assert (loaded.labels, loaded.fingerprint) == (corpus.labels, corpus.fingerprint)
    assert split_target(loaded, None, 0).held_out_hashes == split_target(corpus, None, 0).held_out_hashes
    assert replace(corpus, rows=corpus.rows.assign(label=0)).fingerprint != corpus.fingerprint


@pytest.fixture
def real_corpus_loader(tmp_path):
    if not os.environ.get("OTNN_CORPORA"):
        pytest.skip("OTNN_CORPORA is not set")
    return partial(fetch_corpus, data_directory=tmp_path, local_path=Path(os.environ["OTNN_CORPORA"]))


@pytest.mark.corpora
@pytest.mark.parametrize(
    ("name", "source_count", "test_count"), [("ethos", 998, 200), ("waseem", 8_720, 1_090), ("vidgen", 0, 4_120)]
)
def test_real_corpora_have_split_sizes_of_bose_et_al(real_corpus_loader, name, source_count, test_count):
    corpus = real_corpus_loader(name)
    split = split_target(corpus, 500, 0)
    assert (len(split.train), len(split.validation), len(split.test)) == (400, 100, test_count)
    assert len(select_source_rows(corpus)) == (source_count or (corpus.rows["part"] == "train").sum())


@pytest.mark.corpora
@pytest.mark.parametrize(
    ("name", "class_counts"),
    [("olid-b", [551, 4_089]), ("davidson", [1_430, 19_190, 4_163]), ("hatecheck", [1_165, 2_563])],
)
def test_real_corpora_have_published_class_counts(real_corpus_loader, name, class_counts):
    assert real_corpus_loader(name).rows["label"].value_counts().sort_index().tolist() == class_counts


@pytest.mark.corpora
@pytest.mark.parametrize("columns", [["index", "text"], ["text", "label"], ["index", "text", "label"]])
def test_real_multiline_texts_are_not_detected_as_merged_rows(real_corpus_loader, tmp_path, columns):
    rows = real_corpus_loader("toxcom").rows.reset_index()
    rows[columns].to_csv(tmp_path / "export.csv", index=False, lineterminator="\r\n")
    with open_table(tmp_path / "export.csv") as table:
        assert [text for chunk in table.iterate_chunks(5_000) for text in table.extract_texts(chunk)] == rows[
            "text"
        ].tolist()
