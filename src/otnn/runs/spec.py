"""The specification of a run that is yet to be trained, small enough to send to a worker."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from otnn.encoder.hardware import DeviceSpec, ProfileLoader, detect_hardware_profile, resolve_device_spec
from otnn.encoder.hub import EncoderSnapshot, resolve_encoder
from otnn.methods.catalog import MethodSpec
from otnn.settings.keys import dump_settings
from otnn.settings.schema import Settings
from otnn.storage.hashing import hash_values
from otnn.storage.versions import get_training_versions


@dataclass(frozen=True)
class RunSpec:
    name: str
    """The entry of `methods`. It is not part of the key."""
    method: MethodSpec
    settings: Settings
    """From `method.resolve_settings`."""
    seed: int
    encoders: Mapping[str, EncoderSnapshot]
    device: DeviceSpec | None
    """What the device and precision settings resolve to; None for a method that reads neither."""
    data_key: str = ""
    """The `TransferData.key` of its rows."""
    keep_model: bool = True
    commit: str = ""

    @classmethod
    def create(
        cls,
        name: str,
        method: MethodSpec,
        settings: Settings,
        seed: int,
        base_directory: Path,
        load_profile: ProfileLoader = detect_hardware_profile,
    ) -> Self:
        """Resolve the encoders, whose directories may be relative to `base_directory`, and then the device."""
        encoders = {name: resolve_encoder(name, base_directory) for name in sorted(method.get_encoder_names(settings))}
        device = None
        if method.reads_setting("train.device"):
            device = resolve_device_spec(settings.train.device, settings.train.precision, load_profile)
        return cls(name, method, settings, seed, encoders, device)

    @cached_property
    def setting_values(self) -> dict[str, Any]:
        """The settings that the method reads, by dotted key."""
        return self.method.select_values(dump_settings(self.settings))

    @property
    def encoder_revisions(self) -> dict[str, str]:
        return {name: snapshot.revision for name, snapshot in self.encoders.items()}

    @cached_property
    def configuration_key(self) -> str:
        """A hash of everything that decides the result, except the rows and the seed."""
        values = dict(self.setting_values)
        if self.device:
            values |= {"train.device": self.device.device_type, "train.precision": self.device.precision}
        return hash_values(values, self.encoder_revisions, self.method.key, get_training_versions())

    @cached_property
    def key(self) -> str:
        """A hash of everything that decides the result."""
        return hash_values(self.data_key, self.seed, self.configuration_key)
