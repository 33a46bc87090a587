"""CPU linear kernels on torch's private oneDNN operators, with the public `linear` where an operator is missing.

oneDNN is called directly because torch sends fp32 to MKL, which runs at half the speed on AMD processors.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from otnn.encoder.device import has_cpu_feature
from otnn.encoder.families import LinearGroup
from otnn.encoder.kernels import Kernel, LinearKernel, apply_gelu, fuse_parameters

LINEAR_OPERATORS = ("mkldnn._linear_pointwise", "mkldnn._reorder_linear_weight")
INT8_OPERATORS = ("onednn.qlinear_prepack", "onednn.qlinear_pointwise", "quantized.embedding_bag_byte_prepack")
_REQUIRED_CPU_FEATURES = {torch.float32: "avx2", torch.bfloat16: "avx512_bf16"}
_PREPACKING_BATCH_SIZE = 512


def create_training_kernel(group: LinearGroup, dtype: torch.dtype) -> Kernel:
    uses_onednn = dtype == torch.float32 and supports_linear(dtype)
    return LinearKernel(*fuse_parameters(group, dtype), _OnednnLinear.apply if uses_onednn else functional.linear)


def create_inference_kernel(group: LinearGroup, dtype: torch.dtype) -> Kernel:
    kernel_class = PrepackedKernel if supports_linear(dtype) else LinearKernel
    return kernel_class(*fuse_parameters(group, dtype))


def supports_linear(dtype: torch.dtype) -> bool:
    return (
        torch.backends.mkldnn.is_available()
        and dtype in _REQUIRED_CPU_FEATURES
        and has_cpu_feature(_REQUIRED_CPU_FEATURES[dtype])
        and _has_operators(LINEAR_OPERATORS)
    )


def supports_int8(dtype: torch.dtype) -> bool:
    """Without VNNI instructions, int8 kernels are barely faster and their accumulators can saturate."""
    return supports_linear(dtype) and has_cpu_feature("avx512_vnni", "avx_vnni") and _has_operators(INT8_OPERATORS)


def _has_operators(qualified_names: tuple[str, ...]) -> bool:
    pairs = (qualified_name.split(".") for qualified_name in qualified_names)
    return all(hasattr(getattr(torch.ops, namespace), name) for namespace, name in pairs)


def _run_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: str | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "gelu" if gelu else "none", [], gelu or "")


class _OnednnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _run_linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        inputs, weight = ctx.saved_tensors
        return _run_linear(gradient, weight.T), _run_linear(gradient.T, inputs.T), gradient.sum(0)


class PrepackedKernel:
    """For inference: the weight is stored in oneDNN's blocked layout, and the GELU is fused."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, _PREPACKING_BATCH_SIZE)
        self._bias = bias

    def __call__(self, inputs: Tensor, gelu: str | None = None) -> Tensor:
        return _run_linear(inputs.to(self._bias.dtype), self._weight, self._bias, gelu)


class Int8Kernel:
    """For inference: int8 weights with a scale per output, and uint8 inputs with a scale and an offset per token.

    With inputs = scale * codes + offset, the output is scale * (codes @ weight.T) + offset * weight.sum(1) + bias.
    """

    def __init__(self, group: LinearGroup) -> None:
        weight, self._bias = fuse_parameters(group, torch.float32)
        self._weight_scales = weight.abs().amax(1).clamp_min(1e-12) / 127
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)
        weight_codes = (weight / self._weight_scales[:, None]).round()
        self._weight_sums = weight_codes.sum(1) * self._weight_scales
        # Each row of input codes ends in the 8 bytes of its scale and offset, which these zero columns cancel.
        self._weight = torch.ops.onednn.qlinear_prepack(functional.pad(weight_codes.to(torch.int8), (0, 8)), None)

    def __call__(self, inputs: Tensor, gelu: str | None = None) -> Tensor:
        codes = torch.ops.quantized.embedding_bag_byte_prepack(inputs.float())
        scale, offset = codes[:, -8:].contiguous().view(torch.float32).split(1, dim=1)
        weight = (self._weight, self._weight_scales, self._zero_points)
        outputs = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, 0, *weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        torch.addcmul(self._bias, outputs, scale, out=outputs).addcmul_(offset, self._weight_sums)
        return apply_gelu(outputs, gelu)
