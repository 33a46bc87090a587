import pytest
from hypothesis import given
from hypothesis import strategies as st

from otnn.text.normalization import hash_near_duplicates, hash_texts, normalize_text


@pytest.mark.parametrize(
    "pair",
    [
        ("@Bob  see https://x.example/a?b=1\r\n", "@USER see URL"),
        ("Tom &amp;amp; Jerry", "tom & jerry"),
        ("ＳＴＲＡＳＳＥ", "straße"),
    ],
)
def test_hash_texts_is_equal_for_variants(pair):
    assert len(set(hash_texts(pair))) == 1


@pytest.mark.parametrize(
    "pair", [("nice 😀", "nice 🖕"), ("88", "87"), ("sure.", "sure?"), ("@li你很好", "@li你很笨"), ("\ud83d", "")]
)
def test_hash_texts_differs_for_distinct_texts(pair):
    assert len(set(hash_texts(pair))) == 2


@pytest.mark.parametrize(
    "pair",
    [
        ("RT @bob: you're a clown!!! 🤡 http://t.co/x", "Youre a clown"),
        ("&#8220;@amy: go away&#8221; ❤️", "go,away"),
        ("RT @bob: 😂😂", "😂😂"),
    ],
)
def test_hash_near_duplicates_is_equal_for_variants(pair):
    assert len(set(hash_near_duplicates(pair))) == 1


def test_hash_near_duplicates_differs_for_distinct_texts():
    texts = [
        "😀",
        "🖕",
        "?",
        "!!",
        "",
        "@bob",
        "https://a.example",
        "88",
        "87",
        "art",
        "a",
        "काम",
        "कम",
        "你很好",
        "你很笨",
    ]
    assert len(set(hash_near_duplicates(texts))) == len(texts)


@given(st.text())
def test_hash_near_duplicates_is_equal_where_hash_texts_is(text):
    pair = [text, normalize_text(text)]
    assert len(set(hash_near_duplicates(pair))) <= len(set(hash_texts(pair)))
