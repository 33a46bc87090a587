import csv
import gzip
import io
import json
import os
import tracemalloc
from functools import partial

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_files import SAMPLE_DIRECTORY, load_table, read_table, read_texts, write_file

from otnn.errors import OtnnError
from otnn.tabular.labeled import read_labeled_rows
from otnn.tabular.reader import open_table

EXPECTED_ROWS = [["hi, you", "ok"], ["null", "bad"]]


class UnseekableStream(io.BytesIO):
    def seekable(self):
        return False


@pytest.fixture
def file_factory(tmp_path):
    return partial(write_file, tmp_path)


@pytest.fixture
def stdin_reader(monkeypatch):
    def read_standard_input(content):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(UnseekableStream(content.encode())))
        return read_table("-")

    return read_standard_input


@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"hi, you",ok\nnull,bad',
        "\ufefftext;label\r\nhi, you;ok\r\nnull;bad\r\n\r\n",
        "Comments\n\n TEXT \tLabel\nhi, you\tok\nnull\tbad\n",
        'Export, March\n,\ntext,label\r"hi, you",ok,,\rnull,bad\r',
        "sep=;\nKommentar;label\nhi, you;ok\nnull;bad\n",
    ],
)
def test_open_table_accepts_common_csv_dialects(file_factory, stdin_reader, content):
    assert read_table(file_factory(content))[1] == EXPECTED_ROWS
    assert stdin_reader(content)[1] == EXPECTED_ROWS


def test_open_table_preserves_cells_and_empty_rows(file_factory):
    columns, rows = read_table(file_factory("ID,Text\n01,NA\n\n,\n3,007\n4\n"))
    assert columns == ["ID", "Text"]
    assert rows == [["01", "NA"], ["", ""], ["", ""], ["3", "007"], ["4", ""]]


def test_single_column_preserves_commas_and_empty_texts(file_factory):
    assert read_table(file_factory('text\n\nwell, no\n"a\nb"\n""\n'))[1] == [[""], ["well, no"], ["a\nb"], [""]]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text('ab ,;"\n\r\té😀\\', max_size=12), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_valid_csv_round_trips_any_text(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.mktemp("any") / "file.csv"
    rows = [[str(number), text, "ok"] for number, text in enumerate(texts)]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([["id", "text", "label"], *rows])
    assert read_table(path)[1] == rows


@pytest.mark.parametrize(
    "content",
    [
        'text,label\na,ok\n"open,ok\nb,bad\n',
        'text,label\na,ok\n"open,ok\nhe said "no" twice,bad\n',
        'text,label\na,ok\n"open,ok\n"b, c",bad\n',
        'text\tlabel\na\tok\n"Nice" idea, clown\tbad\n',
    ],
)
def test_unbalanced_quote_is_rejected_with_line_number(file_factory, content):
    with pytest.raises(OtnnError, match=r"[Ll]ine 3 of"):
        read_table(file_factory(content))


def test_multiline_text_with_commas_is_one_row(file_factory):
    texts = [*"abcdefghijkl", "I paid\n1,000 dollars", "my picks:\n1,2,3 go", "Hi,\nwell, ok\nin 2019, no"]
    content = pd.DataFrame({"id": range(len(texts)), "text": texts}).to_csv(index=False)
    assert [text for _, text in read_table(file_factory(content))[1]] == texts


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("text,label\nwell, no,ok\n", "a.csv", "Line 2 .* 3 cells"),
        (b"text\n" + b"plain text\n" * 100_000 + b"caf\xe9\n", "a.csv", "not valid utf-8.*--encoding"),
        (gzip.compress(b"text\nhello\n")[:-9], "a.csv.gz", "truncated or corrupt gzip"),
        (b"PK\x03\x04" + bytes(100), "a.zip", "not text.*Extract an archive"),
        (",kind,selftext\n0,comment,you clown\n1,post,hello\n", "a.csv", "no text column.*'kind', 'selftext'"),
        (",selftext\n0,comment\n", "a.csv", "no text column.*'selftext'"),
        ("Comments\nid;utterance;label\n1;hello;ok\n", "a.csv", "no text column.*'utterance'"),
        ("text\nnice, post\n", "a.csv", "several possible headers: 'text', 'post'"),
        ("id,utterance,comment\n1,you are a clown,second warning\n", "a.csv", "'utterance', 'comment'.*--text-column"),
        ("发言,评论\n你是个小丑,警告\n", "a.csv", "several text columns"),
        ("user\tutterance\nann\thello\n", "a.txt", "no text column.*'utterance'"),
        ('{"text": "a"}\n{"text": {"en": "b"}}\n', "a.jsonl", "Row 2 .* an object or a list in 'text'"),
        ('[{"text": ["a"]}]', "a.json", "Row 1 .* an object or a list"),
        ('[["hello", "ok"]]', "a.json", "not a JSON table with column names"),
        ('[\n{"text": "a"},\n{"text": ', "a.json", "not valid JSON.*line 3"),
        ("[" * 200_000, "a.json", "not valid JSON"),
        ("[]", "a.json", "is empty"),
        (json.dumps([{f"key{index}": 1} for index in range(1_001)]), "a.json", "1,000 distinct keys"),
        ("you fool,1\nhello,0\n", "a.csv", "no text column.*'you fool', '1'"),
        ("text,comment\na,b\n", "a.csv", "several text columns.*--text-column"),
        ("", "a.csv", "is empty"),
        pytest.param("text\n" + "a" * 1_000_001, "a.csv", "1,000,000 characters", id="long cell"),
        pytest.param("a" * 1_000_001, "a.txt", "1,000,000 characters", id="long line"),
        ('{"text": "a"}\n[1]\n', "a.jsonl", "Line 2 .* not JSON Lines"),
        ("text\na\n", "a.xlsx", "cannot be read as a workbook"),
        ("text\na\n", "a.parquet", "cannot be read as Parquet"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_invalid_file_raises_one_line_error(file_factory, content, name, message):
    with pytest.raises(OtnnError, match=message) as error:
        read_table(file_factory(content, name))
    assert "\n" not in str(error.value)


def test_text_column_matches_case_insensitively(file_factory):
    with open_table(file_factory("Report\nWho;What they said\nann;hi\n"), "what they said") as table:
        assert (table.text_column, table.extract_texts(next(table.iterate_chunks(9)))) == ("What they said", ["hi"])


def test_json_lines_preserve_types_and_late_keys(file_factory):
    content = '{"text": 7, "n": 1.5}\n\n{"text": "cut \\ud83d", "late": [true]}\n{}\n'
    columns, rows = read_table(file_factory(content, "a.jsonl"))
    assert columns == ["text", "n", "late"]
    assert rows == [[7, 1.5, None], [None] * 3, ["cut ?", None, [True]], [None] * 3]


def test_parquet_preserves_types(tmp_path):
    pd.DataFrame({"text": ["a", None, "c"], "n": [1, 2, 3]}).to_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet") == (["text", "n"], [["a", 1], [None, 2], ["c", 3]])


def test_plain_text_reads_one_text_per_line(file_factory, stdin_reader):
    content = 'nice, post\n"open\n\n{oops\n'
    expected = (["text"], [["nice, post"], ['"open'], [""], ["{oops"]])
    assert read_table(file_factory(content, "a.txt")) == expected
    assert stdin_reader(content) == expected
    assert stdin_reader("nice, post\n") == (["text"], [["nice, post"]])


def test_standard_input_detects_header(stdin_reader):
    assert stdin_reader("text\n") == (["text"], [])
    assert stdin_reader('user,text\nann,"a\nb\nc"\n') == (["user", "text"], [["ann", "a\nb\nc"]])


def test_pipe_rejects_late_json_key(stdin_reader):
    assert stdin_reader('{"text": "a", "n": 1}\n') == (["text", "n"], [["a", 1]])
    with pytest.raises(OtnnError, match="new key 'late'"):
        stdin_reader('{"text": "a"}\n' * 2_000 + '{"text": "a", "late": 1}\n')


@pytest.mark.parametrize(("name", "line"), [("a.csv", "text,{}\n"), ("a.jsonl", '{{"text": "{}"}}\n')])
def test_open_table_streams_in_bounded_memory(file_factory, name, line):
    path = file_factory(line.format("word " * 200) * 20_000, name)
    read_table(file_factory("text\ncafé".encode("cp1252"), "warmup.csv"))  # Load chardet's models.
    tracemalloc.start()
    with open_table(path) as table:
        rows = sum(map(len, table.iterate_chunks(100)))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows >= 19_999
    assert peak_bytes < path.stat().st_size / 4


def test_chunks_end_at_character_limit(file_factory):
    with open_table(file_factory("text\n" + ("word " * 100_000 + "\n") * 9)) as table:
        assert [len(chunk) for chunk in table.iterate_chunks(100)] == [4, 4, 1]


def test_description_names_encoding_header_and_multiline_rows(file_factory):
    path = file_factory('Export\n\nText,label\na,ok\n"open,ok\nsix feet 2",bad\n')
    notes = "(multiline rows: 1, first on lines 5 to 6)"
    assert load_table(path)[0].description == f"{path}: encoding utf-8, header on line 3, text column 'Text' {notes}"


def test_ambiguous_name_is_accepted_without_other_prose(file_factory):
    content = "user,date,comment,label\nAnn Lee,Wed Oct 10 20:19:24 2018,you are a clown,not hate speech\n"
    assert read_texts(file_factory(content)) == ["you are a clown"]


def test_text_column_resolves_ambiguity(file_factory):
    assert read_texts(file_factory(",kind,selftext\n0,comment,you clown\n"), "selftext") == ["you clown"]
    assert read_texts(file_factory(",type,text\n0,text,hello\n")) == ["hello"]
    assert read_texts(file_factory("text\nnice, post\n"), "text") == ["nice, post"]
    assert read_texts(file_factory("a\tb\nc\td\n", "a.txt"), "text") == ["a\tb", "c\td"]


@pytest.mark.parametrize(
    ("name", "encoding", "row_count", "last_text"),
    [
        ("cp1252.csv", "cp1252", 25, "merci, très bon café"),
        ("utf16.txt", "utf-16", 2, "café at noon"),
        ("excel-tab-delimited.txt", "utf-8", 2, "two\nlines"),
        ("array.json", "utf-8", 24, "thanks, I liked your poem"),
    ],
)
def test_export_is_read_with_and_without_gzip(file_factory, name, encoding, row_count, last_text):
    table, rows = load_table(SAMPLE_DIRECTORY / name)
    assert (len(rows), table.extract_texts(rows)[-1]) == (row_count, last_text)
    assert f"encoding {encoding}," in table.description
    compressed_path = file_factory(gzip.compress((SAMPLE_DIRECTORY / name).read_bytes()), f"{name}.gz")
    assert read_table(compressed_path) == (table.columns, rows)


@pytest.mark.parametrize(
    "text", ["café", "you\u2019re a clown", "Schöne Grüße", "¿qué pasó, niño?", "perché è così", "“nice” £5 …", "não é"]
)
def test_short_cp1252_file_is_decoded(file_factory, text):
    content = f'text,label\r\nyou are a clown,rude\r\nsee you at noon,fine\r\n"{text}",fine\r\n'
    assert read_texts(file_factory(content.encode("cp1252")))[-1] == text


@settings(max_examples=200)
@given(st.text(st.characters(exclude_categories=("Cc", "Cs")), max_size=40), st.sampled_from(["utf-8", "utf-16"]))
def test_unicode_file_round_trips_any_text(tmp_path_factory, text, encoding):
    content = json.dumps([{"text": text}], ensure_ascii=False).encode(encoding)
    assert read_texts(write_file(tmp_path_factory.getbasetemp(), content, "unicode.json")) == [text]


def test_encoding_option_overrides_detection(file_factory):
    path = file_factory("text\ntrès".encode("mac-roman"))
    assert read_texts(path, encoding="mac-roman") == ["très"]
    with pytest.raises(OtnnError, match="--encoding 'base64' is unknown"):
        read_table(path, encoding="base64")
    with pytest.raises(OtnnError, match="--sheet applies to a workbook"):
        read_table(path, sheet="May")


def test_unpaired_surrogate_becomes_question_mark(file_factory):
    assert read_texts(file_factory('{"inputs": ["hi", "cut \\ud83d"]}', "a.json")) == ["hi", "cut ?"]
    content = "text\tlabel\n😀 cut \ud83d\tok\n".encode("utf-16", "surrogatepass")
    assert read_texts(file_factory(content, "a.txt"), encoding="utf-16") == ["😀 cut ?"]


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table"])
@pytest.mark.parametrize("indent", [0, 2])
def test_pandas_json_orientation_is_read(file_factory, stdin_reader, orient, indent):
    content = pd.DataFrame(EXPECTED_ROWS, columns=["text", "label"]).to_json(orient=orient, indent=indent)
    columns, rows = read_table(file_factory(content, "a.json"))
    assert (columns[-2:], [row[-2:] for row in rows]) == (["text", "label"], EXPECTED_ROWS)
    assert stdin_reader(content) == (columns, rows)


@pytest.mark.parametrize(
    "document",
    [
        {"text": ["hello"], "label": ["ok"]},
        {"count": 1, "comments": [{"text": "hello"}]},
        {"text": "hello", "spans": [{"text": "he"}]},
        ["hello"],
    ],
)
def test_json_document_is_read(file_factory, document):
    assert read_texts(file_factory(json.dumps(document), "a.json")) == ["hello"]


def test_json_document_over_limit_is_rejected(file_factory, monkeypatch):
    monkeypatch.setattr("otnn.tabular.json_tables.MAX_DOCUMENT_CHARACTERS", 100)
    with pytest.raises(OtnnError, match="limit of 100 characters"):
        read_table(SAMPLE_DIRECTORY / "array.json")


def test_gzip_json_lines_are_read_from_pipe(monkeypatch):
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, gzip.compress(b'{"text": "a"}\n{"text": "b"}\n'))
    os.close(write_descriptor)
    with os.fdopen(read_descriptor, encoding="utf-8") as stream:
        monkeypatch.setattr("sys.stdin", stream)
        assert read_texts("-") == ["a", "b"]


@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "😀", "\\", "ud83d", " "])).map("".join))
def test_json_escapes_keep_only_paired_surrogates(tmp_path_factory, text):
    path = write_file(tmp_path_factory.getbasetemp(), json.dumps([text, ""]), "escapes.json")
    assert read_texts(path)[0] == json.loads(json.dumps(text)).encode(errors="replace").decode()


def test_labeled_file_limit_applies_after_decompression(file_factory, monkeypatch):
    monkeypatch.setattr("otnn.tabular.labeled.MAX_FILE_BYTES", 1_000)
    with pytest.raises(OtnnError, match="limit of 1,000 characters"):
        read_labeled_rows(file_factory(gzip.compress(b"text,label\n" + b"hello,ok\n" * 1_000), "a.csv.gz"))
