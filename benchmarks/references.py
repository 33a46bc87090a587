"""Reference implementations on transformers and ONNX Runtime alone. They never load otnn's encoder."""

import importlib.util
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline

from benchmarks.harness import run_in_subprocess
from benchmarks.workload import BATCH_SIZE, MAX_LENGTH, WARMUP_STEPS, Workload, split_into_batches

_ONNX_INPUT_NAMES = ["input_ids", "attention_mask", "token_type_ids"]
_WARMUP_TEXT_COUNT = WARMUP_STEPS * BATCH_SIZE


class PaddingTokenizer:
    """The workload's transformers tokenizer, truncating at `MAX_LENGTH`."""

    def __init__(self, workload: Workload) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(workload.encoder_directory)

    def count_tokens(self, texts: list[str]) -> list[int]:
        return [len(ids) for ids in self._tokenizer(texts, truncation=True, max_length=MAX_LENGTH)["input_ids"]]

    def sort_by_length(self, texts: list[str]) -> list[str]:
        """Return `texts` in descending order of token count."""
        counted_texts = zip(self.count_tokens(texts), texts, strict=True)
        return [text for _, text in sorted(counted_texts, reverse=True)]

    def encode_batch(self, texts: list[str], tensor_type: str = "pt") -> Any:
        return self._tokenizer(texts, padding=True, truncation=True, max_length=MAX_LENGTH, return_tensors=tensor_type)


def measure_training(workload: Workload, batch_count: int, is_tuned: bool) -> float:
    """Return non-padding tokens per second. `is_tuned` adds autocast, length-sorted batches and fused AdamW."""
    tokenizer = PaddingTokenizer(workload)
    device, dtype = workload.device_config.device, workload.device_config.dtype
    model = AutoModelForSequenceClassification.from_pretrained(workload.encoder_directory).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=is_tuned or None)
    scaler = torch.amp.GradScaler(device.type, enabled=is_tuned and dtype == torch.float16)

    def encode_batches(texts: list[str]) -> list[Any]:
        ordered_texts = tokenizer.sort_by_length(texts) if is_tuned else texts
        return [tokenizer.encode_batch(batch) for batch in split_into_batches(ordered_texts)]

    def train_on_batches(batches: list[Any]) -> None:
        for batch in batches:
            labels = torch.arange(len(batch["input_ids"]), device=device) % 2
            with torch.autocast(device.type, dtype, enabled=is_tuned and dtype != torch.float32):
                loss = model(**batch.to(device), labels=labels).loss
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()

    warmup_texts, timed_texts = workload.read_texts(batch_count)
    warmup_count = _WARMUP_TEXT_COUNT if is_tuned else 4  # fp32 matrix multiplications compile no kernels.
    train_on_batches(encode_batches(warmup_texts[:warmup_count]))
    timed_batches = encode_batches(timed_texts)
    seconds = workload.measure_seconds(lambda: train_on_batches(timed_batches))
    return sum(tokenizer.count_tokens(timed_texts)) / seconds


def measure_pipeline(workload: Workload, batch_count: int) -> float:
    """Return texts per second of `transformers.pipeline` with its defaults: batch size 1, fp32."""
    classifier = pipeline("text-classification", str(workload.encoder_directory), device=workload.device_config.device)

    def classify_texts(texts: list[str]) -> None:
        classifier(texts, truncation=True, max_length=MAX_LENGTH)

    warmup_texts, timed_texts = workload.read_texts(batch_count)
    classify_texts(warmup_texts[:8])
    return len(timed_texts) / workload.measure_seconds(lambda: classify_texts(timed_texts))


def measure_sorted_batches(workload: Workload, batch_count: int) -> float:
    """Return texts per second on length-sorted batches, with all weights in the device's native precision."""
    tokenizer = PaddingTokenizer(workload)
    device, dtype = workload.device_config.device, workload.device_config.dtype
    model = AutoModelForSequenceClassification.from_pretrained(workload.encoder_directory, dtype=dtype).to(device)

    @torch.inference_mode()
    def classify_texts(texts: list[str]) -> None:
        batches = split_into_batches(tokenizer.sort_by_length(texts))
        logits = [model(**tokenizer.encode_batch(batch).to(device)).logits for batch in batches]
        torch.cat(logits).softmax(1).cpu()

    warmup_texts, timed_texts = workload.read_texts(batch_count)
    classify_texts(warmup_texts[:_WARMUP_TEXT_COUNT])
    return len(timed_texts) / workload.measure_seconds(lambda: classify_texts(timed_texts))


def measure_onnx_int8(workload: Workload, batch_count: int) -> float | None:
    """Return texts per second with ONNX Runtime's dynamic quantization, on length-sorted batches on the CPU."""
    if workload.device != "cpu" or not importlib.util.find_spec("onnxruntime"):
        return None
    import onnxruntime

    model_path = workload.scratch_directory / f"{workload.encoder_name}.int8.onnx"
    if not model_path.exists():
        run_in_subprocess(_export_quantized_model, workload, model_path)
    tokenizer = PaddingTokenizer(workload)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(model_path, options, providers=["CPUExecutionProvider"])

    def classify_texts(texts: list[str]) -> None:
        for batch in split_into_batches(tokenizer.sort_by_length(texts)):
            session.run(None, dict(tokenizer.encode_batch(batch, "np")))

    warmup_texts, timed_texts = workload.read_texts(batch_count)
    classify_texts(warmup_texts[:_WARMUP_TEXT_COUNT])
    return len(timed_texts) / workload.measure_seconds(lambda: classify_texts(timed_texts))


def _export_quantized_model(workload: Workload, output_path: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    model = AutoModelForSequenceClassification.from_pretrained(workload.encoder_directory, attn_implementation="eager")
    example_batch = PaddingTokenizer(workload).encode_batch(["a short text", "a text that is a little longer"])
    inputs = tuple(example_batch[name] for name in _ONNX_INPUT_NAMES)
    dynamic_axes = {name: {0: "texts", 1: "tokens"} for name in _ONNX_INPUT_NAMES}
    fp32_path = output_path.with_suffix(".fp32")
    torch.onnx.export(model, inputs, fp32_path, input_names=_ONNX_INPUT_NAMES, dynamic_axes=dynamic_axes, dynamo=False)
    quantize_dynamic(fp32_path, output_path)
