"""The step runner that replays the forward pass, the backward pass and the update as one CUDA graph.

An eager step on short texts is bound by kernel launches. A replay is one launch and does not block the host, which
meanwhile prepares the following batches.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from otnn.encoder.device import map_arrays
from otnn.training.objectives import LossTerms, Objective
from otnn.training.optimizer import ParameterUpdater

_ALIGNMENT_BYTES = 256


class StaticInputs:
    """One device buffer that holds all arrays of a batch, so that loading a batch is one transfer."""

    def __init__(self, inputs: Any, device: torch.device) -> None:
        arrays = _list_arrays(inputs)
        aligned_sizes = [array.nbytes + -array.nbytes % _ALIGNMENT_BYTES for array in arrays]
        self._offsets: list[int] = np.cumsum([0, *aligned_sizes[:-1]]).tolist()
        self._buffer = torch.empty(sum(aligned_sizes), dtype=torch.uint8, device=device)
        offsets = iter(self._offsets)

        def create_view(array: np.ndarray) -> Tensor:
            offset = next(offsets)
            return self._buffer[offset : offset + array.nbytes].view(torch.from_numpy(array).dtype).view(array.shape)

        self.tensors = map_arrays(create_view, inputs)
        """The structure of `inputs`, with views of the buffer."""

    def load(self, inputs: Any) -> None:
        """Overwrite the buffer with `inputs`, whose shapes must be those given to the constructor."""
        # torch does not reuse a pinned block until the copy from it has finished.
        staging = torch.empty(len(self._buffer), dtype=torch.uint8, pin_memory=self._buffer.is_cuda)
        staging_bytes = staging.numpy()
        for offset, array in zip(self._offsets, _list_arrays(inputs), strict=True):
            staging_bytes[offset : offset + array.nbytes] = array.ravel().view(np.uint8)
        self._buffer.copy_(staging, non_blocking=True)


@dataclass(frozen=True)
class _CapturedStep:
    graph: Any
    inputs: StaticInputs
    term_names: list[str]
    term_values: Tensor


class CudaGraphStepRunner:
    """Captures one graph for each distinct set of input shapes. The graphs share one memory pool."""

    def __init__(
        self, network: nn.Module, objective: Objective, updater: ParameterUpdater, device: torch.device
    ) -> None:
        self._network = network
        self._objective = objective
        self._updater = updater
        self._device = torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)
        self._generator = torch.cuda.default_generators[self._device.index]
        self._memory_pool = torch.cuda.graph_pool_handle()
        self._captured_steps: dict[object, _CapturedStep] = {}
        self._is_warmed_up = False
        for group in updater.optimizer.param_groups:
            group["lr"] = torch.zeros((), device=self._device)  # A float would be a constant of the graph.

    def run_step(self, step: int, seed: int, learning_rates: list[float]) -> LossTerms:
        """Update the parameters once, and return the step's terms."""
        (batch,) = self._objective.prepare_batches(step)
        signature = map_arrays(lambda array: (array.shape, array.dtype), batch.inputs)
        with torch.cuda.device(self._device):
            for group, learning_rate in zip(self._updater.optimizer.param_groups, learning_rates, strict=True):
                group["lr"].fill_(learning_rate)
            if not self._is_warmed_up:
                return self._warm_up(batch.inputs, seed) | dict(batch.statistics)
            if signature not in self._captured_steps:
                self._captured_steps[signature] = self._capture_step(batch.inputs)
            captured = self._captured_steps[signature]
            captured.inputs.load(batch.inputs)
            self._generator.manual_seed(seed)  # A replay reads the generator's current state.
            captured.graph.replay()
            term_values = captured.term_values.clone()
        return dict(zip(captured.term_names, term_values.unbind(), strict=True)) | dict(batch.statistics)

    def close(self) -> None:
        """Release the graphs, and return their memory to the device for other processes."""
        self._captured_steps.clear()
        torch.cuda.empty_cache()

    def _warm_up(self, inputs: Any, seed: int) -> LossTerms:
        """Run the first step eagerly: it creates the optimizer's state and cuBLAS's workspace, which capture cannot."""
        static_inputs = StaticInputs(inputs, self._device)
        static_inputs.load(inputs)
        self._generator.manual_seed(seed)
        with self._use_capture_stream():
            terms = self._execute_step(static_inputs.tensors)
        self._is_warmed_up = True
        return terms

    def _capture_step(self, inputs: Any) -> _CapturedStep:
        static_inputs = StaticInputs(inputs, self._device)
        graph = torch.cuda.CUDAGraph()
        # `torch.cuda.graph` would also synchronize and empty the allocator's cache for each graph.
        with self._use_capture_stream(), self._mark_optimizer_capturable():
            graph.capture_begin(self._memory_pool, capture_error_mode="thread_local")
            try:
                terms = self._execute_step(static_inputs.tensors)
                term_values = torch.stack(list(terms.values()))
            except BaseException:
                with suppress(RuntimeError):  # The original error, such as out of memory, is the one to report.
                    graph.capture_end()
                raise
            graph.capture_end()
        return _CapturedStep(graph, static_inputs, list(terms), term_values)

    def _execute_step(self, tensors: Any) -> dict[str, Tensor]:
        terms = self._objective.compute_loss(self._network, tensors)
        self._updater.accumulate_gradients(terms["loss"])
        self._updater.apply_gradients()
        return {name: value.detach() for name, value in terms.items()}

    @contextmanager
    def _use_capture_stream(self) -> Iterator[None]:
        current_stream = torch.cuda.current_stream()
        capture_stream = _get_capture_stream(self._device)
        capture_stream.wait_stream(current_stream)
        with torch.cuda.stream(capture_stream):
            yield
        current_stream.wait_stream(capture_stream)

    @contextmanager
    def _mark_optimizer_capturable(self) -> Iterator[None]:
        """Fused AdamW computes the same either way, but torch warns if a capturable one runs eagerly."""
        groups = self._updater.optimizer.param_groups
        for group in groups:
            group["capturable"] = True
        try:
            yield
        finally:
            for group in groups:
                group["capturable"] = False


@cache
def _get_capture_stream(device: torch.device) -> Any:
    """One per device, because cuBLAS allocates a workspace for each stream and never frees it."""
    return torch.cuda.Stream(device)


def _list_arrays(inputs: Any) -> list[np.ndarray]:
    arrays: list[np.ndarray] = []
    map_arrays(arrays.append, inputs)
    return arrays
