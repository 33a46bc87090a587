"""From raw texts to predictions with a loaded model, in texts per second."""

from functools import partial

from benchmarks import references
from benchmarks.harness import Contender
from benchmarks.in_process import create_untrained_model
from benchmarks.tables import ThroughputSection
from benchmarks.workload import BATCH_SIZE, WARMUP_STEPS, Workload

BATCH_COUNT = 32  # Sorting by length needs many batches to be effective.
SLOW_BATCH_COUNT = 3


def measure_otnn(workload: Workload, int8: bool = False) -> float | None:
    model = create_untrained_model(workload)
    encoder = model.scorer.encoder
    if int8 and not encoder.supports_int8:
        return None
    encoder.int8 = int8
    warmup_texts, timed_texts = workload.read_texts(BATCH_COUNT)
    model.predict(warmup_texts[: WARMUP_STEPS * BATCH_SIZE])
    return len(timed_texts) / workload.measure_seconds(lambda: model.predict(timed_texts))


OTNN = Contender("otnn", measure_otnn, tunes_allocator=True)
OTNN_INT8 = Contender("otnn int8", partial(measure_otnn, int8=True), tunes_allocator=True)
PIPELINE = Contender("pipeline", partial(references.measure_pipeline, batch_count=SLOW_BATCH_COUNT))
SORTED_BATCHES = Contender("sorted batches", partial(references.measure_sorted_batches, batch_count=BATCH_COUNT))
ONNX_INT8 = Contender("ONNX int8", partial(references.measure_onnx_int8, batch_count=BATCH_COUNT))
SECTION = ThroughputSection(
    "Prediction",
    "Texts/s",
    contenders=[OTNN, OTNN_INT8, PIPELINE, SORTED_BATCHES, ONNX_INT8],
    ratios=[(OTNN, PIPELINE), (OTNN_INT8, PIPELINE), (OTNN, SORTED_BATCHES), (OTNN, ONNX_INT8), (OTNN_INT8, ONNX_INT8)],
)
