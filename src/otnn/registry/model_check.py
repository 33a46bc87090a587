"""Loading a model and scoring a text with it, so that a damaged one is never registered or promoted."""

from pathlib import Path

import numpy as np

from otnn.errors import OtnnError
from otnn.inference.model import Model
from otnn.inference.scorer import LoadOptions


def load_checked_model(directory: Path, title: str, options: LoadOptions) -> Model:
    """Load the model in `directory`.

    Raises:
        OtnnError: It does not load, or its scores are not finite. The message starts with `title`.
    """
    try:
        model = Model.load(directory, options)
        probabilities = model.predict_proba(["An ordinary comment."])
    except Exception as error:  # Each library has its own exception types for a damaged file.
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise OtnnError(f"{title} does not load: {cause}.") from error
    if not np.isfinite(probabilities).all():
        raise OtnnError(f"{title} is damaged: its scores are not finite.")
    return model
