"""Errors that the user can act on. The command line prints each as one line."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class OtnnError(Exception):
    """Invalid input or a missing prerequisite. The message gives the cause and the remedy."""


class UnsupportedRunError(OtnnError):
    """A method does not support this source and target. The pipeline skips the run and continues."""


class DivergedError(OtnnError):
    """Training produced non-finite values. Only that run fails."""


def build_unknown_name_error(kind: str, name: str, known_names: Iterable[str], remedy: str = "") -> OtnnError:
    """Build the error for an unknown `name`. It suggests the closest of `known_names`, or else lists them all."""
    names = sorted(known_names)
    close_matches = get_close_matches(name, names, n=1)
    hint = f"Did you mean '{close_matches[0]}'?" if close_matches else f"Choose from: {', '.join(names)}."
    return OtnnError(f"Unknown {kind} '{name}'. {hint} {remedy}".strip())


def redact_passwords(text: str) -> str:
    """Replace the password of every URL in `text` with asterisks."""
    text = re.sub(r"(://[^\s:/@]*):[^\s/]*@", r"\1:***@", text)
    return re.sub(r"(?i)([?&]password=)[^\s&]*", r"\1***", text)
