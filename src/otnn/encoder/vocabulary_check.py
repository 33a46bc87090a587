"""Detection of texts in a language that a monolingual encoder cannot read."""

import logging
import re
from collections.abc import Sequence
from typing import Any

logger = logging.getLogger(__name__)

MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_WORD = re.compile(r"[^\W\d_]{2,}")
_MAX_TEXT_COUNT = 300
_MAX_TEXT_LENGTH = 500
_MIN_WORD_COUNT = 100
_MIN_COVERAGE = 0.7
_MAX_MONOLINGUAL_VOCABULARY_SIZE = 70_000


def compute_vocabulary_coverage(tokenizer: Any, texts: Sequence[str]) -> float | None:
    """Return the fraction of words that are one known token, in a sample of `texts`; None if there are too few."""
    sample = texts[:: 1 + len(texts) // _MAX_TEXT_COUNT]
    words = [word for text in sample for word in _WORD.findall(text[:_MAX_TEXT_LENGTH].lower())]
    if len(words) < _MIN_WORD_COUNT:
        return None
    word_ids = tokenizer([f" {word}" for word in words], add_special_tokens=False, verbose=False)["input_ids"]
    return sum(len(ids) == 1 and ids[0] != tokenizer.unk_token_id for ids in word_ids) / len(words)


def warn_of_other_language(tokenizer: Any, texts: Sequence[str], name: str) -> None:
    """Log a warning that names the multilingual setting, if a monolingual `tokenizer` lacks the words of `texts`."""
    if len(tokenizer) > _MAX_MONOLINGUAL_VOCABULARY_SIZE:
        return
    coverage = compute_vocabulary_coverage(tokenizer, texts)
    if coverage is not None and coverage < _MIN_COVERAGE:
        logger.warning(
            "The encoder knows only %.0f%% of the words of %s, so it is probably for another language. "
            "Train with a multilingual one: otnn init --set train.encoder=%s",
            100 * coverage,
            name,
            MULTILINGUAL_ENCODER,
        )
