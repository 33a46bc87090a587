"""Runtime resources of a run."""

import math
from dataclasses import dataclass, field
from typing import Any

from otnn.encoder.hub import EncoderSnapshot
from otnn.progress import ProgressCallback, ignore_progress
from otnn.storage.cache import ArtifactCache


@dataclass(frozen=True)
class ExecutionContext:
    """Cache, encoder paths, progress callback and thread count. Only the last can change a result, by rounding."""

    cache: ArtifactCache
    encoders: dict[str, EncoderSnapshot] = field(default_factory=dict)
    progress: ProgressCallback = ignore_progress
    checkpoint_seconds: float = math.inf
    thread_count: int | None = None
    resident_encoder: dict[object, Any] = field(default_factory=dict, repr=False)
    """At most one pretrained encoder that stays on the GPU between runs, by its loading arguments."""
