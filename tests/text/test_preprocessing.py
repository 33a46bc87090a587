import json
import random
import string
import time

import emoji
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otnn.errors import OtnnError
from otnn.text.preprocessing import STYLES, TextPreprocessor


def preprocess_text(style, text):
    return TextPreprocessor.fit(style, [])([text])[0]


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("@Bob  look https://x.example/a?b=1\r\nnow", "@user look now"),
        ("Tom &amp; Jerry &lt;3", "Tom & Jerry <3"),
        ("nice👍", "nice thumbs up"),
        ("@José hola", "@user hola"),
        ("看https://x.example/a这是垃圾 @li你很笨", "看 这是垃圾 @user你很笨"),
    ],
)
def test_standard_style_rewrites_links_handles_and_emoji(raw, expected):
    assert preprocess_text("standard", raw) == expected


@pytest.mark.parametrize(
    "text",
    [
        "GO HOME 1488 h8 #NotWelcome",
        "me@mail.example hello!world",
        "rock&reggae awww.so cute snake_case",
        "नमस्ते दुनिया #भारत",
        "می\u200cخواهم İstanbul Straße こんにちは",
    ],
)
def test_standard_style_preserves_other_text(text):
    assert preprocess_text("standard", text) == text


@pytest.mark.parametrize("style", ["standard", "albert-paper"])
def test_preprocessor_gives_each_emoji_a_distinct_name(style):
    symbols = [
        symbol for symbol, metadata in emoji.EMOJI_DATA.items() if metadata["status"] == emoji.STATUS["fully_qualified"]
    ]
    names = TextPreprocessor.fit(style, [])(symbols)
    assert not any(emoji.emoji_count(text) for text in names)
    assert len(set(names)) == len(symbols)


def test_otnn_paper_style_keeps_only_frequent_handles_and_numbers():
    preprocessor = TextPreprocessor.fit("otnn-paper", ["@Often 10 times"] * 5 + ["@seldom 77"] * 4)
    text = "@often @Seldom I’ll say it's 10, not 77: Ann's h8 won't do! #GoHomeNow http://x.example"
    assert preprocessor([text]) == ["@often i will say it is 10, not : ann's h8 will not do! go home now"]


def test_preprocessor_round_trip_stores_no_corpus_text():
    preprocessor = TextPreprocessor.fit("otnn-paper", ["@plantedname hello"] * 5)
    stored = json.dumps(preprocessor.to_dict())
    assert "planted" not in stored
    assert TextPreprocessor.from_dict(json.loads(stored))(["@plantedname @other"]) == ["@plantedname"]


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("@USER #GoHomeNow#ok 😀", "@USER go home now ok grinning face"),
        ("f*** this sh!t!! you @ss, b1tch, a$$hole", "fuck this shit!! you ass, bitch, asshole"),
        ("#привет_мир", "привет мир"),
    ],
)
def test_albert_paper_style_rewrites_hashtags_and_censored_words(raw, expected):
    assert preprocess_text("albert-paper", raw) == expected


@pytest.mark.parametrize("text", ["Scunthorpe Dickens cla$$ic A$AP", "**** *hit* *it* 100! $10", "hello!"])
def test_albert_paper_style_preserves_uncensored_words(text):
    assert preprocess_text("albert-paper", text) == text


@pytest.mark.parametrize("style", STYLES)
def test_preprocessor_handles_long_texts_in_bounded_time(style):
    generator = random.Random(0)
    tags = " ".join("#" + "".join(generator.choices(string.ascii_lowercase, k=59)) for _ in range(800))
    patterns = ["a", "1.", "@a", "#a", "a*", "&amp;", "www.", "👩\u200d", "n't", "!"]
    if style == "standard":
        patterns += ["h4te ", "a!", "1", "аb", "а", "\u0301\u0316", "\u200b", "😂\u200b ", "🇩", "🅰"]
    texts = [tags, "#" + "ab" * 2_500, *(pattern * (50_000 // len(pattern)) for pattern in patterns)]
    preprocessor = TextPreprocessor.fit(style, [])
    preprocessor(["#warm 😀"])
    start = time.process_time()
    assert len(preprocessor(texts)) == len(texts)
    assert time.process_time() - start < 3


@pytest.mark.parametrize(
    "raw",
    [
        "ｙｏｕｒ ｐｏｓｔ ｉｓ ａ ｄｉｓｇｒａｃｅ",
        "𝐲𝐨𝐮𝐫 𝑝𝑜𝑠𝑡 𝖎𝖘 ⓐ 𝚍𝚒𝚜𝚐𝚛𝚊𝚌𝚎",
        "ʏᴏᴜʀ ᴘᴏꜱᴛ ɪs ᴀ ᴅɪsɢʀᴀᴄᴇ",
        "уоur роst іs а dіsgrасе",
        "yουr ροsτ ιs α dιsgrαcε",
        "y0ur p0st 1s a d1sgr4c3",
        "y0ur p057 15 4 d15gr4c3",
        "your po$t is a d!sgr@ce",
        "у0ur р0st is a dіsgr4се",
        "yo\u200bur p\u00adost\u2060 is\u3164a \u202edis\U000e0041gr\ufe0fa\u200dc\x00e",
        "your p&#8203;ost is a disgrace\ud83d",
    ],
)
def test_standard_style_folds_evasive_spellings(raw):
    assert preprocess_text("standard", raw) == "your post is a disgrace"


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("🅸🅳🅸🅾\ufe0f🆃 ⓂⓄⓇⓄⓃ", "IDIOT MORON"),
        ("5tupid, 1D10T, Y0u tr@sh, @ss, a55, @j0hn", "stupid, IDIOT, You trash, ass, ass, @user"),
        ("Ты пoлный дypaк", "Ты полный дурак"),
        ("ты настоящий іdіоt", "ты настоящий idiot"),
        ("He said привет to the іdiot", "He said привет to the idiot"),
        ("😂" * 26 + " no", "face with tears of joy no"),
        ("👍🏽 🇩🇪👍🏽\u200b🇩🇪🏳️‍🌈🏳️‍🌈", "thumbs up medium skin tone Germany rainbow flag"),
    ],
)
def test_standard_style_folds_words_and_repeated_emoji(raw, expected):
    assert preprocess_text("standard", raw) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Это хорошо, а сор у нас в ведре",
        "Я доволен iPhoneом, а SMSка с ним не дошла",
        "Καλημέρα, ο κόσμος είναι όμορφος με το Linux",
        "The Russian for no is нет",
        "Łódź, þorn, ışık, naïve, 我用iPhone, وFacebook",
        "mp3 2nd covid19 1st 5am 3d ps4 b4 h1n1 top10 page5 4ever b2b i18n 80s $10 3.14 10:15 1488",
    ],
)
@pytest.mark.parametrize(("suffix", "folded_suffix"), [("", ""), (" h4te", " hate")])
def test_standard_style_preserves_other_scripts_and_ordinary_tokens(text, suffix, folded_suffix):
    assert preprocess_text("standard", text + suffix) == text + folded_suffix


@pytest.mark.parametrize("style", STYLES)
@given(text=st.text(st.characters() | st.sampled_from("\ud83d\ude02\u200d\ufe0f😂🅰аa1@! ")))
def test_preprocessed_text_is_valid_unicode(style, text):
    assert not any(0xD800 <= ord(character) <= 0xDFFF for character in preprocess_text(style, text))


def test_stored_preprocessor_keeps_its_own_look_alike_table():
    stored = TextPreprocessor.fit("standard", []).to_dict()
    assert TextPreprocessor.from_dict(json.loads(json.dumps(stored))) == TextPreprocessor.fit("standard", [])
    stored["look_alikes"] = {"to_latin": "жx", "to_cyrillic": ""}
    assert TextPreprocessor.from_dict(stored)(["good boж, bad арple"]) == ["good box, bad арple"]


def test_format_1_standard_style_folds_nothing():
    preprocessor = TextPreprocessor.from_dict({"style": "standard", "frequent": []})
    assert preprocessor(["@bob 𝐲𝐨𝐮 1d10t іdіоt\u200b 👍👍"]) == ["@user 𝐲𝐨𝐮 1d10t іdіоt\u200b thumbs up thumbs up"]


def test_preprocessor_rejects_unknown_style():
    with pytest.raises(OtnnError, match="Did you mean 'standard'"):
        TextPreprocessor.fit("standart", [])
