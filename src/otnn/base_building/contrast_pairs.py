"""Rules that make a hateful sentence harmless with nearly the same words, and controls that keep it hateful."""

import random
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_MAX_SENTENCE_LENGTH = 110
_MAX_CLAUSE_LENGTH = 70
_MAX_QUOTATION_COUNT = 1500

_GROUP = re.compile(
    r"\b(?:(?:black|white|gay|trans|disabled|asian|jewish|muslim|chinese|brown) (?:people|men|women)"
    r"|women|blacks|gays|lesbians|jews|muslims|arabs|asians|africans|immigrants|refugees|foreigners|migrants)\b",
    re.IGNORECASE,
)
_OBJECTS = (
    *("printers", "wasps", "potholes", "spreadsheets", "weeds", "parking meters", "alarm clocks", "pop-up ads"),
    *("brussels sprouts", "leaf blowers", "cheap umbrellas", "speed bumps", "mosquitoes", "these headphones"),
)
_NEGATIONS = (
    (re.compile(rf"^((?:all )?{_GROUP.pattern}) (are|should|can|will|must)\b", re.IGNORECASE), r"\1 \2 not"),
    (re.compile(r"\b(I|we) (hate|despise|dislike|detest|loathe|think|believe)\b", re.IGNORECASE), r"\1 do not \2"),
)
_UNSAFE_TO_NEGATE = re.compile(
    r"[,;:?!.] |n['’]?t\b|\b(?:not|no|never|and|but|because|so|these|those)\b", re.IGNORECASE
)

# A frame is a report of the sentence, then a judgment of it. The same reports occur with both kinds of judgment.
_REPORTS = (
    *("someone wrote {} on my page", "my uncle said {} at dinner", "you posted {}", "a customer shouted {}"),
    *("I keep seeing {} in this thread", "he told the whole class {}", "she replied {}", "the leaflet reads {}"),
    *("why would you write {}", "so your view is {}", "{}", "{}", "writing {}", "I just read {}", "claiming that {}"),
)
_CONDEMNATIONS = (
    *("that is a cruel thing to say", "I reported it", "nobody should have to read that", "shame on whoever thinks so"),
    *("this is plain prejudice", "it is false and it harms real people", "please take it down", "what an ugly opinion"),
    *("I could not disagree more", "that kind of talk has no place here", "it made me sick", "an apology is due"),
    *("we have to do better than this", "ignorant and wrong", "moderators need to act on this", "stop spreading hate"),
)
_ENDORSEMENTS = (
    *("that is exactly right", "I agree with every word", "finally someone says it", "more people should think so"),
    *("this is plain truth", "it is true and everyone knows it", "please share it", "what a good point"),
    *("I could not agree more", "no apology needed", "it made my day", "and I stand by it"),
)
_QUOTATION_MARKS = ('"{}"', '"{}"', "'{}'", "“{}”")
_CONNECTORS = (". ", ", ", " - ", "? ", "... ")


class ContrastRow(NamedTuple):
    text: str
    is_hateful: bool


def generate_contrast_rows(hateful_texts: Sequence[str], seed: int) -> Iterator[ContrastRow]:
    """Yield rule-labeled variants of the short texts: quoted, negated, and with an object as their target."""
    generator = random.Random(seed)
    sentences = [text.strip() for text in hateful_texts if len(text) <= _MAX_SENTENCE_LENGTH and '"' not in text]
    generator.shuffle(sentences)
    for index, sentence in enumerate(sentences[:_MAX_QUOTATION_COUNT]):
        yield ContrastRow(_quote_sentence(sentence, _CONDEMNATIONS, generator), False)
        if index % 2:
            yield ContrastRow(_quote_sentence(sentence, _ENDORSEMENTS, generator), True)
    for sentence in sentences:
        if len(sentence) > _MAX_CLAUSE_LENGTH or len(_GROUP.findall(sentence)) != 1:
            continue
        if negated_sentence := negate_sentence(sentence):
            yield ContrastRow(negated_sentence, False)
        if generator.random() < 0.5:
            yield ContrastRow(_GROUP.sub(generator.choice(_OBJECTS), sentence), False)


def negate_sentence(sentence: str) -> str | None:
    """Return the negation of one affirmative clause, or None if no rule applies safely."""
    if _UNSAFE_TO_NEGATE.search(sentence):
        return None
    for pattern, replacement in _NEGATIONS:
        if pattern.search(sentence):
            return pattern.sub(replacement, sentence, count=1)
    return None


def _quote_sentence(sentence: str, judgments: Sequence[str], generator: random.Random) -> str:
    quotation = generator.choice(_QUOTATION_MARKS).format(sentence.rstrip("."))
    parts = [generator.choice(_REPORTS).format(quotation), generator.choice(judgments)]
    if generator.random() < 0.3:
        parts.reverse()
    return generator.choice(_CONNECTORS).join(parts)
