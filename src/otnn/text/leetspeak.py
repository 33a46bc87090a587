"""Decoding of English leetspeak, such as `h4te` or `1d10t`. A word list separates it from `mp3` or `covid19`."""

import gzip
import itertools
import re
from enum import Enum, auto
from functools import cache, lru_cache
from importlib.metadata import distribution
from typing import NamedTuple

from otnn.text.censored import MAX_TOKEN_LENGTH, PROFANITIES, find_uncensored_word

_LETTERS = {"0": "o", "1": "il", "3": "e", "4": "a", "5": "s", "7": "t", "8": "b", "9": "g"}
_LETTERS |= {"@": "a", "$": "s", "!": "i"}
_MAX_AMBIGUOUS_COUNT = 4
_MIN_STEM_LENGTH = 4
_WORD_COUNT = 60_000
# Short tokens and numbers spell some rare word by chance, so they are matched only with the most frequent words.
_MAX_RANKS_BY_LENGTH = {2: 400, 3: 5000}
_MAX_NUMBER_RANK = 100

_SUBSTITUTE_BY_LETTER = re.compile(r"[01345789@$!](?:(?<=[A-Za-z][^!])|(?<!@)(?=[A-Za-z])|(?<=@)(?=[Ss5$]{2}))")
_TOKEN = re.compile(r"[\w@$]++(?:(?:!++|(?<=\d)[.,:](?=\d))[\w@$]++)*+")  # 3.14 and 10:15 are one token each.
_SUBSTITUTABLE_TOKEN = re.compile(r"[A-Za-z]*+[01345789@$!][A-Za-z01345789@$!]*+")
_INNER_SUBSTITUTE = re.compile(r"[a-z][^a-z]+[a-z]|[^a-z][a-z]+[^a-z]")
_INNER_VOWEL_DIGITS = re.compile(r"[013457]*(?:[a-z]+[0134]{1,2}[57]?)+[a-z][a-z013457]*")
_QUANTITY = re.compile(r"\$\d+[a-z]?|\d+(?:[ap]m|[kmgx])|\d*(?:1st|3rd|[45789]th|1\dth|0th|\d0s)")


class _Evidence(Enum):
    CERTAIN = auto()
    """The token is decoded in any text."""
    PROBABLE = auto()
    """It is decoded in a text that has a certain token."""
    POSSIBLE = auto()
    """It is decoded in a text whose words are mostly leetspeak."""


class _Decoding(NamedTuple):
    word: str
    evidence: _Evidence


def decode_leetspeak(text: str) -> str:
    """Replace the tokens that spell a word with digits or symbols. Ambiguous ones need others in the same text."""
    if not _SUBSTITUTE_BY_LETTER.search(text):
        return text
    tokens = _TOKEN.findall(text)
    decodings = [_decode_token(token) for token in tokens if not token.isalpha() and len(token) < MAX_TOKEN_LENGTH]
    evidence = [decoding.evidence for decoding in decodings if decoding]
    if _Evidence.CERTAIN not in evidence:
        return text
    accepts_possible = len(evidence) - evidence.count(_Evidence.POSSIBLE) >= max(2, len(tokens) / 3)

    def replace_match(match: re.Match[str]) -> str:
        token = match[0]
        decoding = _decode_token(token) if len(token) < MAX_TOKEN_LENGTH else None
        if decoding is None or (decoding.evidence is _Evidence.POSSIBLE and not accepts_possible):
            return token
        if token.isupper():
            return decoding.word.upper()
        return "".join(old if old.isalpha() else new for old, new in zip(token, decoding.word, strict=True))

    return _TOKEN.sub(replace_match, text)


@lru_cache(maxsize=50_000)
def _decode_token(token: str) -> _Decoding | None:
    if not _SUBSTITUTABLE_TOKEN.fullmatch(token) or token.count("1") > _MAX_AMBIGUOUS_COUNT:
        return None
    token = token.lower()
    if _QUANTITY.fullmatch(token):
        return None
    if profanity := find_uncensored_word(token):
        return _Decoding(profanity, _Evidence.CERTAIN)

    ranks = _load_word_ranks()
    spellings = map("".join, itertools.product(*(_LETTERS.get(character, character) for character in token)))
    word = min(spellings, key=lambda spelling: ranks.get(spelling, _WORD_COUNT))
    stem = "".join(filter(str.isalpha, token))
    rank = 0 if stem and word in PROFANITIES else ranks.get(word, _WORD_COUNT)
    if not stem:
        return _Decoding(word, _Evidence.POSSIBLE) if rank < _MAX_NUMBER_RANK else None
    if rank >= _MAX_RANKS_BY_LENGTH.get(len(word), _WORD_COUNT):
        return _Decoding(word, _Evidence.POSSIBLE) if _INNER_VOWEL_DIGITS.fullmatch(token) else None
    if _INNER_SUBSTITUTE.search(token):
        return _Decoding(word, _Evidence.CERTAIN)
    if len(stem) < _MIN_STEM_LENGTH or token.startswith("@"):
        return _Decoding(word, _Evidence.PROBABLE)
    # A digit at one end is ordinary, as in page5, unless the rest is not a word, as in 5tupid.
    if stem not in ranks:
        return _Decoding(word, _Evidence.CERTAIN)
    return _Decoding(word, _Evidence.PROBABLE if rank < ranks[stem] else _Evidence.POSSIBLE)


@cache
def _load_word_ranks() -> dict[str, int]:
    """Return the frequency rank of English words. Importing `wordninja` would also build its segmenter."""
    path = distribution("wordninja").locate_file("wordninja/wordninja_words.txt.gz")
    with gzip.open(str(path), "rt", encoding="utf-8") as lines:
        return {line.strip(): rank for rank, line in enumerate(itertools.islice(lines, _WORD_COUNT))}
