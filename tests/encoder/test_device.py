"""Resolution of the device and the precision."""

import pytest
import torch

from otnn.encoder import device as device_module
from otnn.encoder.device import resolve_device_config
from otnn.encoder.hardware import (
    DeviceSpec,
    HardwareProfile,
    detect_hardware_profile,
    load_hardware_profile,
    resolve_device_spec,
)
from otnn.errors import OtnnError
from otnn.storage.cache import ArtifactCache

GPU_PROFILE = HardwareProfile("cuda", {"cuda": "fp16", "cpu": "fp32"})


def test_auto_precision_is_bf16_only_where_native(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_f": True, "avx512_bf16": False})
    assert resolve_device_config("cpu").dtype == torch.float32
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_f": True, "avx512_bf16": True})
    assert resolve_device_config("cpu").dtype == torch.bfloat16


@pytest.mark.parametrize("arguments", [("cuda:99", "auto"), ("gpu", "auto"), ("cuda:x", "auto"), ("cpu", "int4")])
def test_absent_device_or_unknown_precision_is_rejected(arguments):
    with pytest.raises(OtnnError, match=r"cuda:|gpu|int4"):
        resolve_device_config(*arguments)


@pytest.mark.parametrize(
    ("capability", "architectures", "is_supported"),
    [
        ((6, 1), ["sm_75", "sm_100", "compute_120"], False),
        ((7, 0), ["sm_75", "sm_90a"], False),
        ((7, 5), ["sm_75", "sm_100"], True),
        ((9, 4), ["gfx942"], True),
    ],
)
def test_gpu_below_the_compiled_architectures_is_reported(capability, architectures, is_supported, monkeypatch, caplog):
    return_values = {
        "is_available": True,
        "device_count": 1,
        "get_device_capability": capability,
        "get_device_name": "Old GPU",
        "get_arch_list": architectures,
    }
    for name, value in return_values.items():
        monkeypatch.setattr(torch.cuda, name, lambda *arguments, value=value: value)
    monkeypatch.setattr(device_module, "_get_default_device", device_module._get_default_device.__wrapped__)

    assert resolve_device_config().device.type == ("cuda" if is_supported else "cpu")
    assert ("Old GPU has compute capability" in caplog.text) != is_supported
    if not is_supported:
        with pytest.raises(OtnnError, match=r"needs at least 7\.5"):
            resolve_device_config("cuda")


@pytest.mark.parametrize("device", ["auto", "cpu"])
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_device_spec_agrees_with_torch(device, precision):
    assert (
        resolve_device_spec(device, precision, detect_hardware_profile) == resolve_device_config(device, precision).spec
    )


def test_explicit_device_and_precision_need_no_profile():
    assert resolve_device_spec("cuda:1", "bf16", pytest.fail) == DeviceSpec("cuda", "bf16")
    assert resolve_device_spec("auto", "auto", lambda: GPU_PROFILE) == DeviceSpec("cuda", "fp16")


def test_hardware_profile_is_cached_until_the_visible_gpus_change(tmp_path, monkeypatch):
    cache = ArtifactCache(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert load_hardware_profile(cache, detect=lambda: GPU_PROFILE) == GPU_PROFILE
    assert load_hardware_profile(cache, detect=pytest.fail) == GPU_PROFILE
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cpu_profile = HardwareProfile("cpu", {"cpu": "fp32"})
    assert load_hardware_profile(cache, detect=lambda: cpu_profile) == cpu_profile
