"""What `train.device` and `train.precision` resolve to, as plain values. Importing this does not import torch."""

import os
import platform
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

from otnn.storage.cache import ArtifactCache
from otnn.storage.files import read_json, remove_path, write_json
from otnn.storage.hashing import hash_values

_CACHE_KIND = "hardware"


@dataclass(frozen=True)
class DeviceSpec:
    """The part of the hardware that enters cache keys."""

    device_type: str
    precision: str

    def __str__(self) -> str:
        return f"{self.device_type}/{self.precision}"


@dataclass(frozen=True)
class HardwareProfile:
    """How one machine resolves `auto`."""

    default_device_type: str
    native_precisions: dict[str, str]
    """By device type; a type that is absent uses fp32."""


type ProfileLoader = Callable[[], HardwareProfile]


def detect_hardware_profile() -> HardwareProfile:
    """Query torch for this machine's profile."""
    from otnn.encoder.device import resolve_device_config

    default_spec = resolve_device_config().spec
    specs = (default_spec, resolve_device_config("cpu").spec)
    return HardwareProfile(default_spec.device_type, {spec.device_type: spec.precision for spec in specs})


def resolve_device_spec(device: str, precision: str, load_profile: ProfileLoader) -> DeviceSpec:
    """Resolve the two settings. `load_profile` is called only if one of them is `auto`."""
    device_type = load_profile().default_device_type if device == "auto" else device.partition(":")[0]
    if precision == "auto":
        precision = load_profile().native_precisions.get(device_type, "fp32")
    return DeviceSpec(device_type, precision)


def load_hardware_profile(
    cache: ArtifactCache, machine_id: str | None = None, detect: ProfileLoader = detect_hardware_profile
) -> HardwareProfile:
    """Return the cached profile of `machine_id`, by default this machine. `detect` runs on a cache miss."""

    def build(directory: Path) -> None:
        write_json(directory / "profile.json", asdict(detect()))

    entry = cache.get_or_build(_CACHE_KIND, hash_values(machine_id or _fingerprint_machine()), build)
    return HardwareProfile(**read_json(entry / "profile.json"))


def clear_hardware_profiles(cache: ArtifactCache) -> None:
    for entry in cache.list_entries(_CACHE_KIND):
        remove_path(entry)


def _fingerprint_machine() -> list[object]:
    """Return values that change whenever torch would resolve `auto` differently, without importing it."""
    cpu_info = Path("/proc/cpuinfo")
    cpu_lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    cpu_flags = next((line for line in cpu_lines if line.startswith(("flags", "Features"))), "")
    gpu_paths = [*Path("/dev").glob("nvidia[0-9]*"), *Path("/proc/driver/nvidia/gpus").glob("*")]
    visible_gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [platform.node(), cpu_flags, sorted(map(str, gpu_paths)), visible_gpus, version("torch")]
