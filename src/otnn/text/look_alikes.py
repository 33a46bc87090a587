"""Folding of letters that imitate those of another script, such as a Cyrillic vowel inside an English word."""

import string
import unicodedata
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import regex

# Han, Arabic or Thai letters are not here: they border on Latin words in ordinary text.
_OTHER_SCRIPTS = r"\p{Cyrillic}\p{Greek}\p{Armenian}\p{Cherokee}\p{Coptic}\p{Lisu}\p{Canadian_Aboriginal}"
_OTHER_LETTER = regex.compile(rf"[{_OTHER_SCRIPTS}]")
_LATIN_LETTER = regex.compile(r"\p{Latin}")
_CYRILLIC_LETTER = regex.compile(r"\p{Cyrillic}")
# Digits are included, because a word may have both look-alikes and leetspeak.
_WORD = regex.compile(rf"[\p{{Latin}}{_OTHER_SCRIPTS}\p{{Mark}}0-9]++")
# The negative circled and squared capitals, which have no compatibility decomposition, and two more emoji letters.
_ENCLOSED_LETTERS = r"\U0001f150-\U0001f169\U0001f170-\U0001f189\u24c2\u2139"
_ENCLOSED_LETTER_IN_WORD = regex.compile(
    rf"[{_ENCLOSED_LETTERS}](?:(?<=\p{{Alphabetic}}\ufe0f?.)|(?=\ufe0f?\p{{Alphabetic}}))"
)
_SMALL_CAPITAL = regex.compile(r"[\u0262\u026a\u0274\u0280\u028f\u0299\u029c\u029f\u1d00-\u1d22\ua730\ua731\ua7af]")
_LAST_CODE_POINT = 0x1F189
# Few Cyrillic or Greek letters lack a look-alike, and texts in these scripts often contain Latin names.
_OTHER_LETTER_WEIGHT = 3


@dataclass(frozen=True)
class LookAlikeTable:
    """Pairs of letters from Unicode's confusables data (UTS 39). A model stores it, because the data is updated.

    Each field is a concatenation of pairs: a letter, then its replacement.
    """

    to_latin: str
    to_cyrillic: str

    @classmethod
    @cache
    def load(cls) -> Self:
        """Read the table of the installed library."""
        from disarm import normalize_confusables

        characters = "".join(map(chr, range(_LAST_CODE_POINT + 1)))
        candidates = regex.findall(rf"[{_OTHER_SCRIPTS}{_ENCLOSED_LETTERS}]|{_SMALL_CAPITAL.pattern}", characters)
        latin_pairs = [letter + normalize_confusables(letter) for letter in candidates]
        cyrillic_pairs = [
            letter + normalize_confusables(letter, target_script="cyrillic") for letter in string.ascii_letters
        ]
        return cls(
            "".join(pair for pair in latin_pairs if regex.fullmatch(r"\p{Alphabetic}[A-Za-z]", pair)),
            "".join(pair for pair in cyrillic_pairs if regex.fullmatch(r".[А-яІі]", pair)),
        )

    @cached_property
    def _latin_letters(self) -> dict[str, str]:
        return dict(zip(self.to_latin[::2], self.to_latin[1::2], strict=True))

    @cached_property
    def _cyrillic_letters(self) -> dict[str, str]:
        return dict(zip(self.to_cyrillic[::2], self.to_cyrillic[1::2], strict=True))

    def fold_letter_styles(self, text: str) -> str:
        """Replace small capitals, and enclosed letters within words, which NFKC keeps, with plain letters."""

        def replace_match(match: regex.Match[str]) -> str:
            return self._latin_letters.get(match[0], unicodedata.normalize("NFKC", match[0]))

        return _SMALL_CAPITAL.sub(replace_match, _ENCLOSED_LETTER_IN_WORD.sub(replace_match, text))

    def fold_mixed_words(self, text: str) -> str:
        """Rewrite each word that mixes Latin with another script in one script. Without one, `text` is unchanged."""
        if not _OTHER_LETTER.search(text) or not _LATIN_LETTER.search(text):
            return text
        mixed_words = [
            word for word in _WORD.findall(text) if _LATIN_LETTER.search(word) and _OTHER_LETTER.search(word)
        ]
        if not mixed_words:
            return text
        is_latin_text = self._is_mostly_latin(text)
        identical_letters = set(self._cyrillic_letters.values())
        substituted_letters = identical_letters.union(*mixed_words)

        def fold_word(match: regex.Match[str]) -> str:
            word = match[0]
            latin_letters, other_letters = set(_LATIN_LETTER.findall(word)), set(_OTHER_LETTER.findall(word))
            fits_latin = other_letters <= self._latin_letters.keys()
            if not latin_letters:  # Substitution can replace every letter of a short word.
                is_imitation = is_latin_text and fits_latin and other_letters <= substituted_letters
                return _replace_letters(word, self._latin_letters) if is_imitation else word
            if is_latin_text and fits_latin:
                return _replace_letters(word, self._latin_letters)
            if _CYRILLIC_LETTER.search(word) and latin_letters <= self._cyrillic_letters.keys():
                return _replace_letters(word, self._cyrillic_letters)
            # In Russian, a Latin name may take a Cyrillic ending.
            return _replace_letters(word, self._latin_letters) if other_letters <= identical_letters else word

        return _WORD.sub(fold_word, text)

    def _is_mostly_latin(self, text: str) -> bool:
        """Compare the counts of letters that have no look-alike, and on a tie those of all letters."""
        latin_letters, other_letters = _LATIN_LETTER.findall(text), _OTHER_LETTER.findall(text)
        distinct_latin_count = sum(letter not in self._cyrillic_letters for letter in latin_letters)
        distinct_other_count = sum(letter not in self._latin_letters for letter in other_letters)
        weighted_other_count = _OTHER_LETTER_WEIGHT * distinct_other_count
        return (distinct_latin_count, len(latin_letters)) > (weighted_other_count, len(other_letters))


def _replace_letters(word: str, replacements: dict[str, str]) -> str:
    return "".join(replacements.get(letter, letter) for letter in word)
