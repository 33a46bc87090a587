"""Version numbers of the components that decide a result. Cache keys contain these, not hashes of source files.

Increment a number whenever the component's output changes; the golden tests fail until you do. Each built-in method
has its own number in `otnn.methods.catalog`.
"""

PREPROCESSING_VERSION = 2
"""`otnn.text`: preprocessing styles and text hashes; the layout and aggregation of windows."""
SPLITS_VERSION = 2
"""The splitters, and the selection of a source's rows."""
ENCODER_VERSION = 1
"""`otnn.encoder` and sentence embeddings: tokenization and forward passes."""
TRAINER_VERSION = 1
"""What all methods share: sampling, objectives, optimization, neighbors, transport, calibration and metrics."""
TRIAL_VERSION = 1
"""A trial's value and its pruning. It is part of a study's name."""


def get_training_versions() -> dict[str, int]:
    """Return the versions that every trained result depends on. Its rows enter the key by content."""
    return {"preprocessing": PREPROCESSING_VERSION, "encoder": ENCODER_VERSION, "trainer": TRAINER_VERSION}
