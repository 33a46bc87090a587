"""Text identity: the normalization and hash that splits, leak removal and relabeling use."""

import hashlib
import html
import re
import unicodedata
from collections.abc import Iterable

# Links and handles end at the first letter of another script: Chinese or Thai may follow them without a space.
_LINK = re.compile(r"(?:https?://|(?<![a-z0-9])www\.(?=[a-z0-9-]{1,63}\.[a-z]))[!-~]+", re.IGNORECASE)
HANDLE_LETTER = r"[A-Za-z0-9_\u00c0-\u024f]"
_HANDLE = re.compile(f"@{HANDLE_LETTER}+")
_PLACEHOLDER = re.compile(r"@user|\b(?:rt|url)\b")
_ENTITY = re.compile(r"&(?:amp;){0,3}(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,30});")


def unescape_html(text: str) -> str:
    """Decode HTML entities, including doubly escaped ones. The semicolon is required, so `rock&reggae` is kept."""
    return _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]};"), text)


def replace_links(text: str, replacement: str) -> str:
    return _LINK.sub(replacement, text) if "://" in text or "www." in text.lower() else text


def normalize_text(text: str) -> str:
    """Remove the differences between copies of one text. Published corpora write links as URL and handles as @USER."""
    text = unicodedata.normalize("NFKC", unescape_html(text)).casefold()
    text = replace_links(text, "url")
    text = _HANDLE.sub("@user", text)
    return " ".join(text.split())


def hash_string(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def hash_texts(texts: Iterable[str]) -> list[str]:
    """Return 16 hex digits for each text. Texts with the same normalized form have the same hash."""
    return [hash_string(normalize_text(text)) for text in texts]


class _CategoryFilter(dict[int, int | None]):
    """A `str.translate` table that keeps the characters whose Unicode category starts with one of `prefixes`."""

    def __init__(self, *prefixes: str) -> None:
        super().__init__(dict.fromkeys(range(0xFE00, 0xFE10)))  # Variation selectors are marks, but part of emoji.
        self._prefixes = prefixes

    def __missing__(self, code_point: int) -> int | None:
        is_kept = unicodedata.category(chr(code_point)).startswith(self._prefixes)
        self[code_point] = code_point if is_kept else None
        return self[code_point]


_WORD_CHARACTERS = _CategoryFilter("L", "N", "Mn", "Mc")
_SYMBOLS = _CategoryFilter("S")


def hash_near_duplicates(texts: Iterable[str]) -> list[str]:
    """Return 16 hex digits for each text, ignoring "RT", links, handles, punctuation, whitespace and emoji.

    A text without letters or digits is identified by its emoji, or else by its whole normalized form. Texts that are
    equal under `hash_texts` are equal under this hash too.
    """
    return [hash_string(_extract_content(normalize_text(text))) for text in texts]


def _extract_content(normalized_text: str) -> str:
    text = _PLACEHOLDER.sub("", normalized_text)
    return text.translate(_WORD_CHARACTERS) or text.translate(_SYMBOLS) or normalized_text
