"""Fine-tuning steps of 32 texts, in non-padding tokens per second. Tokenization is not timed."""

from functools import partial

import torch
from transformers import AutoConfig

from benchmarks import references
from benchmarks.fine_tuning import create_ceiling_operands, create_sequential_objective
from benchmarks.harness import Contender
from benchmarks.in_process import create_classifier, measure_trainer_seconds
from benchmarks.tables import ThroughputSection
from benchmarks.workload import BATCH_SIZE, WARMUP_STEPS, Workload

BATCH_COUNT = 10  # Sorting by length needs many batches to be effective.
SLOW_BATCH_COUNT = 2
CEILING_REPEAT_COUNT = 10


def measure_otnn(workload: Workload, precision: str = "auto") -> float:
    network = create_classifier(workload, precision)
    warmup_texts, timed_texts = workload.read_texts(BATCH_COUNT)
    warmup_count = WARMUP_STEPS * BATCH_SIZE
    tokens = network.encoder.tokenize(warmup_texts[:warmup_count] + timed_texts)
    objective = create_sequential_objective(network, tokens, allow_static=True)
    seconds = measure_trainer_seconds(workload, network, objective, len(timed_texts) // BATCH_SIZE)
    return int(tokens.lengths[warmup_count:].sum()) / seconds


def measure_ceiling(workload: Workload) -> float:
    """Return the throughput of a step with only the three matrix multiplications of each linear layer."""
    config = AutoConfig.from_pretrained(workload.encoder_directory)
    token_count = 2048 if workload.device == "cpu" else 16384
    layer_seconds = 0.0
    for left, right in create_ceiling_operands(config, token_count, workload.device_config):
        multiply_matrices = partial(torch.mm, left, right)
        layer_seconds += min(workload.measure_seconds(multiply_matrices) for _ in range(CEILING_REPEAT_COUNT))
    return token_count / (layer_seconds * config.num_hidden_layers)


OTNN = Contender("otnn", measure_otnn, tunes_allocator=True)
OTNN_FP32 = Contender("otnn fp32", partial(measure_otnn, precision="fp32"), tunes_allocator=True)
PLAIN = Contender("plain", partial(references.measure_training, batch_count=SLOW_BATCH_COUNT, is_tuned=False))
TUNED = Contender("tuned", partial(references.measure_training, batch_count=BATCH_COUNT, is_tuned=True))
CEILING = Contender("ceiling", measure_ceiling)
SECTION = ThroughputSection(
    "Training",
    "Tokens/s",
    contenders=[OTNN, OTNN_FP32, PLAIN, TUNED, CEILING],
    ratios=[(OTNN, PLAIN), (OTNN_FP32, PLAIN), (OTNN, TUNED), (OTNN, CEILING)],
)
