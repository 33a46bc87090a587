"""Checkpoints from which a killed training run resumes."""

import io
import time
import zipfile
from pathlib import Path
from typing import Any

import torch

from otnn.storage.files import write_atomically


class Checkpointer:
    def __init__(self, path: Path, interval_seconds: float, *components: Any) -> None:
        """`components` have `state_dict` and `load_state_dict`: the network, the optimizer and the gradient scaler."""
        self._path = path
        self._interval_seconds = interval_seconds
        self._components = components
        self._last_save_time = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._last_save_time >= self._interval_seconds

    def save(self, trainer_state: dict[str, Any]) -> None:
        # Serialized in memory, because torch reports a full disk as an obscure RuntimeError and Python as an OSError.
        buffer = io.BytesIO()
        component_states = [component.state_dict() for component in self._components]
        torch.save({"components": component_states, "trainer": trainer_state}, buffer)
        with write_atomically(self._path) as temporary_path:
            temporary_path.write_bytes(buffer.getbuffer())
        self._last_save_time = time.monotonic()

    def restore(self) -> dict[str, Any] | None:
        """Load the components from the last checkpoint and return its trainer state; None if there is none."""
        if not zipfile.is_zipfile(self._path):  # It is absent or truncated.
            return None
        checkpoint = torch.load(self._path, map_location="cpu", weights_only=True)
        for component, state in zip(self._components, checkpoint["components"], strict=True):
            component.load_state_dict(state)
        return checkpoint["trainer"]
