"""otnn's classifier, model and trainer for the contenders that run in process."""

from collections.abc import Callable

from benchmarks.workload import MAX_LENGTH, WARMUP_STEPS, Workload
from otnn.core.labels import LabelSchema
from otnn.encoder.device import resolve_device_config
from otnn.encoder.encoder import Encoder
from otnn.inference.decision import DecisionRule
from otnn.inference.model import Model
from otnn.model.classifier import Classifier
from otnn.settings.schema import TrainSettings
from otnn.text.preprocessing import TextPreprocessor
from otnn.training.objectives import Objective
from otnn.training.trainer import Trainer, TrainerConfig


def create_classifier(workload: Workload, precision: str = "auto") -> Classifier:
    device_config = resolve_device_config(workload.device, precision)
    encoder = Encoder.load(
        workload.encoder_directory, pooling="cls", max_length=MAX_LENGTH, device_config=device_config
    )
    return Classifier(encoder, 2)


def create_untrained_model(workload: Workload) -> Model:
    """Return a model whose predictions cost as much as a trained model's."""
    labels = LabelSchema(("fine", "harmful"))
    return Model(create_classifier(workload), TextPreprocessor.fit("standard", []), labels, decision=DecisionRule(0.5))


def measure_trainer_seconds(workload: Workload, network: Classifier, objective: Objective, step_count: int) -> float:
    """Return the duration of `step_count` steps of `Trainer`, after `WARMUP_STEPS` untimed ones."""
    stop_timer: Callable[[], float] | None = None

    def start_timer_after_warmup(title: str, done_count: int, total_count: int | None) -> None:
        nonlocal stop_timer
        if done_count == WARMUP_STEPS:
            stop_timer = workload.start_timer()

    objective.steps_per_epoch = WARMUP_STEPS + step_count
    config = TrainerConfig(
        title="Benchmark",
        settings=TrainSettings(epochs=1, max_steps=None, learning_rate=2e-5),
        seed=0,
        device_config=network.encoder.device_config,
        checkpoint_path=workload.scratch_directory / "unused.checkpoint",
        progress=start_timer_after_warmup,
    )
    Trainer(config, network, objective).train()
    assert stop_timer is not None
    return stop_timer()
