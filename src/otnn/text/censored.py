"""Restoration of censored English profanity, such as `sh*t` or `a$$`."""

import re
from functools import lru_cache

# If a spelling matches several words, the first is used.
_WORDS = """
fuck fucks fucked fucker fuckers fucking fuckin motherfucker motherfuckers motherfucking
shit shits shitty shitting shithead shithole bullshit horseshit dipshit
bitch bitches bitching bitchy ass asses asshole assholes dumbass jackass badass arse arsehole
damn damned dammit goddamn goddamned cunt cunts dick dicks dickhead cock cocks cocksucker pussy pussies
bastard bastards whore whores slut sluts piss pissed pissing crap crappy prick pricks twat twats
wanker wankers douche douchebag bollocks bugger tits hell idiot idiots moron morons stupid scum scumbag suck sucks
"""
MAX_TOKEN_LENGTH = 20
_SUBSTITUTIONS = {"@": "a", "$": "s", "!": "i", "1": "i", "0": "o"}
PROFANITIES = _WORDS.split()
_CANDIDATE_TOKEN = re.compile(r"(?<![\w*@$!])(?=[^\W01]*+[*@$!01])[\w*@$!]++")


@lru_cache(maxsize=50_000)
def find_uncensored_word(token: str) -> str | None:
    """Return the profanity that `token` spells with at least one letter and one substitute character, or None."""
    if token.isalpha() or not any(map(str.isalpha, token)):
        return None
    letters = [_SUBSTITUTIONS.get(letter, letter) for letter in token.lower()]
    for word in PROFANITIES:
        if len(word) != len(letters):
            continue
        if all(actual in ("*", expected) for actual, expected in zip(letters, word, strict=True)):
            return word
    return None


def restore_censored_words(text: str) -> str:
    return _CANDIDATE_TOKEN.sub(_restore_match, text)


def _restore_match(match: re.Match[str]) -> str:
    token = match[0].rstrip("!")
    if token.startswith("*") and token.endswith("*"):  # Markdown emphasis, as in *hit*.
        token = token.strip("*")
    word = find_uncensored_word(token) if len(token) < MAX_TOKEN_LENGTH else None
    return match[0].replace(token, word, 1) if word else match[0]
