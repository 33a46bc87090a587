"""The steps of the preprocessing styles. Each runs in linear time and loads its word list lazily."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from otnn.text.censored import MAX_TOKEN_LENGTH, find_uncensored_word
from otnn.text.normalization import HANDLE_LETTER

# An @ inside a word (tr@sh, an e-mail address) does not start a handle.
_HANDLE = re.compile(rf"@(?<!{HANDLE_LETTER}@)(?<![*$]@){HANDLE_LETTER}++(?![*$])")
# Word segmentation is slow, so it is limited to a tweet's length. Other hashtags only lose their #.
MAX_HASHTAG_LETTERS = 60
MAX_HASHTAG_LETTERS_PER_TEXT = 280

_HASHTAGS = re.compile(r"#(?<![\w&]#)\w++(?:#\w++)*+")
_EMOJI_SEQUENCE = re.compile(
    r"(?:[#*0-9]\ufe0f?\u20e3|[\u00a9\u00ae\u203c-\u2b55\u3030\u303d\u3297\u3299\U0001f000-\U0001faff])"
    r"[\u200d\u203c-\u2b55\ufe0f\U0001f000-\U0001faff\U000e0020-\U000e007f]{0,200}"
)
_IRREGULAR_EXPANSIONS = {
    "won't": "will not",
    "can't": "can not",
    "shan't": "shall not",
    "ain't": "is not",
    "let's": "let us",
}
_SUFFIX_EXPANSIONS = {"n't": " not", "'re": " are", "'ll": " will", "'ve": " have", "'d": " would", "'m": " am"}
_IRREGULAR_CONTRACTION = re.compile(rf"\b(?:{'|'.join(_IRREGULAR_EXPANSIONS)})\b")
_CONTRACTED_SUFFIX = re.compile(rf"(?<=[a-z])(?:{'|'.join(_SUFFIX_EXPANSIONS)})\b")
_CONTRACTED_IS = re.compile(r"\b(it|he|she|that|there|here|what|who|where|how)'s\b")


def replace_handles(text: str, replace: Callable[[str], str]) -> str:
    """Replace each handle with `replace(handle)`. Censored profanity that starts with @ is not a handle."""
    if "@" not in text:
        return text

    def replace_match(match: re.Match[str]) -> str:
        handle = match[0]
        is_profanity = find_uncensored_word(handle[:MAX_TOKEN_LENGTH]) is not None
        return handle if is_profanity else replace(handle)

    return _HANDLE.sub(replace_match, text)


def replace_emoji_with_names(text: str) -> str:
    """Replace emoji with their English names, because encoders map most emoji to the same unknown token."""
    return text if text.isascii() else _EMOJI_SEQUENCE.sub(lambda match: _convert_emoji_to_names(match[0]), text)


@lru_cache(maxsize=20_000)
def _convert_emoji_to_names(sequence: str) -> str:
    import emoji

    return emoji.demojize(sequence, delimiters=(" ", " ")).replace("_", " ")


def expand_contractions(text: str) -> str:
    """Expand the contractions in lowercase `text`. A possessive 's is kept."""
    text = text.replace("’", "'")
    if "'" not in text:
        return text
    text = _IRREGULAR_CONTRACTION.sub(lambda word: _IRREGULAR_EXPANSIONS[word[0]], text)
    text = _CONTRACTED_SUFFIX.sub(lambda match: _SUFFIX_EXPANSIONS[match[0]], text)
    return _CONTRACTED_IS.sub(r"\1 is", text)


def split_hashtags(text: str, segment: Callable[[str], str]) -> str:
    """Replace hashtags with their words. The word lists are English, so non-ASCII hashtags are not segmented."""
    remaining_letter_count = MAX_HASHTAG_LETTERS_PER_TEXT

    def segment_tag(tag: str) -> str:
        nonlocal remaining_letter_count
        if not tag.isascii() or len(tag) > min(remaining_letter_count, MAX_HASHTAG_LETTERS):
            return tag
        remaining_letter_count -= len(tag)
        return segment(tag.lower())

    def replace_match(match: re.Match[str]) -> str:
        tags = re.findall(r"[^#_]+", match[0])
        return " ".join(map(segment_tag, tags))

    return _HASHTAGS.sub(replace_match, text)


@lru_cache(maxsize=50_000)
def segment_with_wordninja(tag: str) -> str:
    import wordninja

    return " ".join(wordninja.split(tag))


@lru_cache(maxsize=50_000)
def segment_with_wordsegment(tag: str) -> str:
    return " ".join(_load_segmenter().segment(tag))


@cache
def _load_segmenter() -> Any:
    import wordsegment

    segmenter = wordsegment.Segmenter()
    segmenter.load()
    return segmenter
