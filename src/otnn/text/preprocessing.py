"""Text preprocessing. It is fitted on a model's training texts, saved with the model and applied to every input."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from otnn.errors import build_unknown_name_error
from otnn.text import transforms
from otnn.text.censored import restore_censored_words
from otnn.text.folding import fold_unicode
from otnn.text.leetspeak import decode_leetspeak
from otnn.text.look_alikes import LookAlikeTable
from otnn.text.normalization import hash_string, replace_links, unescape_html

STYLES = ("standard", "otnn-paper", "albert-paper", "none")
PAPER_STYLES = ("otnn-paper", "albert-paper")
MIN_TOKEN_COUNT = 5
# The second alternative consumes digits inside a word in one step, which keeps the search linear.
_NUMBER = re.compile(r"\d(?<![\w@$*]\d)\d*+(?:[.,]\d++)*+(?![\w@$*])|(\d[\d.,]*+)")


@dataclass(frozen=True)
class TextPreprocessor:
    """Create one with `fit`, or with `from_dict` from a stored model."""

    style: str
    frequent_token_hashes: frozenset[str] = frozenset()
    """The handles and numbers that "otnn-paper" keeps. They are hashed so that a model stores no corpus text."""
    look_alikes: LookAlikeTable | None = None
    """The table of "standard". A model of format 1 has none, and its "standard" style folds nothing."""

    def __post_init__(self) -> None:
        if self.style not in STYLES:
            raise build_unknown_name_error("cleaning style", self.style, STYLES)

    @classmethod
    def fit(cls, style: str, training_texts: Iterable[str]) -> Self:
        """Create the preprocessor of `style`. Only "otnn-paper" reads `training_texts`."""
        if style != "otnn-paper":
            return cls(style, look_alikes=LookAlikeTable.load() if style == "standard" else None)
        token_counts: Counter[str] = Counter()

        def count_token(token: str) -> str:
            token_counts[token] += 1
            return token

        for text in training_texts:
            _apply_otnn_paper_style(text, count_token)
        frequent_tokens = [token for token, count in token_counts.items() if count >= MIN_TOKEN_COUNT]
        return cls(style, frozenset(map(hash_string, frequent_tokens)))

    def __call__(self, texts: Sequence[str]) -> list[str]:
        if self.style != "none":
            texts = [" ".join(self._apply_style(text).split()) for text in texts]
        # A tokenizer rejects lone surrogates, such as half of an emoji.
        return [text if text.isascii() else text.encode(errors="replace").decode() for text in texts]

    def _apply_style(self, text: str) -> str:
        match self.style:
            case "standard" if self.look_alikes:
                return _apply_standard_style(text, self.look_alikes)
            case "standard":
                return _apply_format_1_standard_style(text)
            case "otnn-paper":
                return _apply_otnn_paper_style(text, self._drop_rare_token)
            case _:
                return _apply_albert_paper_style(text)

    def _drop_rare_token(self, token: str) -> str:
        return token if hash_string(token) in self.frequent_token_hashes else ""

    def to_dict(self) -> dict[str, Any]:
        stored = {"style": self.style, "frequent": sorted(self.frequent_token_hashes)}
        return stored | ({"look_alikes": asdict(self.look_alikes)} if self.look_alikes else {})

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        look_alikes = LookAlikeTable(**stored["look_alikes"]) if "look_alikes" in stored else None
        return cls(stored["style"], frozenset(stored["frequent"]), look_alikes)


def _apply_standard_style(text: str, look_alikes: LookAlikeTable) -> str:
    text = fold_unicode(replace_links(unescape_html(text), " "), look_alikes)
    return transforms.replace_handles(decode_leetspeak(text), lambda _: "@user")


def _apply_format_1_standard_style(text: str) -> str:
    text = replace_links(unescape_html(text), " ")
    text = transforms.replace_handles(text, lambda _: "@user")
    return transforms.replace_emoji_with_names(text)


def _apply_otnn_paper_style(text: str, replace_token: Callable[[str], str]) -> str:
    """Apply Bose et al. 2022, Appendix C. `replace_token` receives each handle and each number."""
    text = replace_links(unescape_html(text), " ")
    text = transforms.split_hashtags(text, transforms.segment_with_wordninja)
    text = transforms.expand_contractions(text.lower())
    text = transforms.replace_handles(text, replace_token)
    return _NUMBER.sub(lambda match: match[1] or replace_token(match[0]), text)


def _apply_albert_paper_style(text: str) -> str:
    """Apply Singh and Li 2021, Section 3.1."""
    text = transforms.split_hashtags(unescape_html(text), transforms.segment_with_wordsegment)
    text = restore_censored_words(text)
    return transforms.replace_emoji_with_names(text)
