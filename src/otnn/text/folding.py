"""Folding of the Unicode variants of a text that look alike to a reader but not to a tokenizer."""

import re
import unicodedata

import regex

from otnn.text.look_alikes import LookAlikeTable
from otnn.text.transforms import replace_emoji_with_names

# Most texts have only printable ASCII, accented letters, dashes and quotation marks, which no step changes.
_UNCOMMON_CHARACTER = re.compile(r"[^\t-\r -~\u00c0-\u00ff\u2013\u2014\u2018-\u201f]")
_BLANK = re.compile("[\u2800\u3164\uffa0]")  # Rendered as a space.
_INVISIBLE = r"[\p{Default_Ignorable_Code_Point}\p{Surrogate}\ufffd\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f]"
# The zero-width joiner and non-joiner are part of the spelling in Persian and in Indic scripts.
_JOINER_AFTER_LETTER = r"(?<=[\u0600-\u06ff\u0900-\u0dff])[\u200c\u200d]"
_INVISIBLE_CHARACTER = regex.compile(rf"{_INVISIBLE}(?<!{_JOINER_AFTER_LETTER})")
# A flag, or pictographs with their modifiers, joined. `\X` takes quadratic time on a run of flags.
_PICTOGRAPH = r"\p{Extended_Pictographic}[\p{Emoji_Modifier}\ufe0f\U000e0020-\U000e007f]*+"
_EMOJI = rf"(?>\p{{Regional_Indicator}}{{1,2}}|{_PICTOGRAPH}(?:\u200d{_PICTOGRAPH}){{0,3}})"
_EMOJI_RUN = regex.compile(rf"{_EMOJI}(?:(?:\s|{_INVISIBLE})*+{_EMOJI})++")
_SINGLE_EMOJI = regex.compile(_EMOJI)
_EMOJI_CANDIDATE = re.compile("[\u2139\u203c-\u2b55\U0001f000-\U0001faff]")
_STACKED_MARKS = regex.compile(r"([\p{Mark}\uff9e\uff9f]{30})[\p{Mark}\uff9e\uff9f]++")


def fold_unicode(text: str, look_alikes: LookAlikeTable) -> str:
    """Fold compatibility forms and look-alikes, remove invisible characters, and name each emoji of a run once."""
    if (text.isascii() and text.isprintable()) or not _UNCOMMON_CHARACTER.search(text):
        return text
    text = look_alikes.fold_letter_styles(text)
    # Emoji come before the other steps, because they contain joiners and some have compatibility forms.
    if _EMOJI_CANDIDATE.search(text):
        text = _EMOJI_RUN.sub(_remove_repeated_emoji, text)
    text = replace_emoji_with_names(text)
    text = _INVISIBLE_CHARACTER.sub("", _BLANK.sub(" ", text))
    if not unicodedata.is_normalized("NFKC", text):
        # Normalization sorts a run of combining marks in quadratic time.
        text = unicodedata.normalize("NFKC", _STACKED_MARKS.sub(r"\1", text))
    return look_alikes.fold_mixed_words(text)


def _remove_repeated_emoji(run: regex.Match[str]) -> str:
    return " ".join(dict.fromkeys(_SINGLE_EMOJI.findall(run[0])))
