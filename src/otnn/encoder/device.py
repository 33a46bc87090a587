"""Selection of the device and of the precision of matrix multiplications, and transfers to that device."""

import logging
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from otnn.encoder.hardware import DeviceSpec
from otnn.errors import OtnnError, build_unknown_name_error

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DeviceConfig:
    """Matrix multiplications run in `dtype`; weights, gradients and the residual stream stay in fp32."""

    device: torch.device
    dtype: torch.dtype

    @property
    def spec(self) -> DeviceSpec:
        precision = next(name for name, dtype in PRECISIONS.items() if dtype == self.dtype)
        return DeviceSpec(self.device.type, precision)


def map_arrays(function: Callable[[np.ndarray], Any], value: Any) -> Any:
    """Apply `function` to each array in nested tuples and named tuples, depth first. Other leaves are kept."""
    if isinstance(value, np.ndarray):
        return function(value)
    if isinstance(value, tuple):
        items = [map_arrays(function, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    return value


def to_device(value: Any, device: torch.device) -> Any:
    """Return `value` with each array in it as a tensor on `device`."""
    return map_arrays(lambda array: copy_to_device(torch.from_numpy(array), device), value)


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a CPU tensor to `device`. The source is pinned first, or else the host would synchronize with CUDA."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def resolve_device_config(device: str = "auto", precision: str = "auto") -> DeviceConfig:
    """Resolve `auto` to a GPU if there is one, and to bf16 only where it is native, since emulation is slow."""
    if precision != "auto" and precision not in PRECISIONS:
        raise build_unknown_name_error("precision", precision, ["auto", *PRECISIONS])
    resolved_device = _resolve_device(device)
    dtype = _get_native_dtype(resolved_device) if precision == "auto" else PRECISIONS[precision]
    return DeviceConfig(resolved_device, dtype)


def has_cpu_feature(*features: str) -> bool:
    """Return whether the processor has any of these instruction sets."""
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(feature) for feature in features)


def _resolve_device(name: str) -> torch.device:
    if name == "auto":
        return _get_default_device()
    device_counts = {"cuda": torch.cuda.device_count(), "mps": torch.mps.device_count(), "cpu": 1}
    device_type, separator, index = name.partition(":")
    if device_type not in device_counts or (separator and not index.isdecimal()):
        raise build_unknown_name_error("device", name, ["auto", "cuda:0", *device_counts])
    if int(index or 0) >= device_counts[device_type]:
        raise OtnnError(f"This machine has no device '{name}' that PyTorch can use. Choose 'auto' or 'cpu'.")
    device = torch.device(device_type, int(index)) if index else torch.device(device_type)
    if device_type == "cuda" and (problem := _describe_unsupported_architecture(device)):
        raise OtnnError(f"{problem} Install a build that supports it, or choose the device 'cpu'.")
    return device


@cache  # So that the warning is logged once.
def _get_default_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if problem := _describe_unsupported_architecture(torch.device("cuda")):
        _logger.warning("%s Using the CPU.", problem)
        return torch.device("cpu")
    return torch.device("cuda")


def _describe_unsupported_architecture(device: torch.device) -> str | None:
    """Return a sentence if the GPU is older than every architecture that torch was compiled for."""
    with warnings.catch_warnings(action="ignore"):  # CUDA's initialization warns about this in several paragraphs.
        capability = torch.cuda.get_device_capability(device)
    numbers = re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))  # Empty on ROCm.
    minimum = min((divmod(int(number), 10) for number in numbers), default=capability)
    if capability >= minimum:
        return None
    return (
        f"{torch.cuda.get_device_name(device)} has compute capability {capability[0]}.{capability[1]}, "
        f"but this build of PyTorch {torch.__version__} needs at least {minimum[0]}.{minimum[1]}."
    )


def _get_native_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        major_version, _ = torch.cuda.get_device_capability(device)
        if major_version >= 8:
            return torch.bfloat16
        return torch.float16 if major_version == 7 else torch.float32
    has_native_bf16 = device.type == "cpu" and has_cpu_feature("avx512_bf16", "amx_bf16")
    return torch.bfloat16 if has_native_bf16 else torch.float32
