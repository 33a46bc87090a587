"""OT^NN steps from Vidgen to Ethos: 32 + 32 texts, k = 100. Sentence embeddings and neighbors are precomputed."""

from functools import partial

import numpy as np
import ot
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import AutoModel

from benchmarks.harness import Contender
from benchmarks.in_process import measure_trainer_seconds
from benchmarks.project import LABELED_ROW_COUNT, get_or_create_project, read_project_corpus
from benchmarks.references import PaddingTokenizer
from benchmarks.tables import ThroughputSection
from benchmarks.workload import BATCH_SIZE, ENCODERS, WARMUP_STEPS, Workload
from otnn.core.neighbors import find_nearest_neighbors
from otnn.corpora.transfer_data import TransferData
from otnn.methods.catalog import METHODS
from otnn.methods.transport import TransportObjective
from otnn.model.classifier import Classifier
from otnn.project.paths import Project
from otnn.runs.spec import RunSpec
from otnn.runs.train import create_task
from otnn.settings.params import read_params
from otnn.training.batches import Batches
from otnn.training.context import ExecutionContext
from otnn.training.task import Task

STEP_COUNT = 12
SLOW_STEP_COUNT = 2
SUB_BATCH_SIZE = 16
METHOD = METHODS["otnn"]


def create_transport_task(workload: Workload) -> Task:
    directory = get_or_create_project(workload)
    project = Project(directory, directory)
    overrides = {
        "train.encoder": ENCODERS[workload.encoder_name],
        "train.pooling": "cls",
        "train.class_weights": False,
        "neighbors.encoder": ENCODERS["minilm"],
    }
    settings = METHOD.resolve_settings(read_params(project.params_path), overrides)
    source, target = read_project_corpus(workload, "vidgen"), read_project_corpus(workload, "ethos")
    data = TransferData.split(source, target, LABELED_ROW_COUNT, 0)
    spec = RunSpec.create(METHOD.name, METHOD, settings, 0, directory)
    return create_task(spec, data, ExecutionContext(project.cache), workload.scratch_directory)


def measure_otnn(workload: Workload) -> float:
    task = create_transport_task(workload)
    network = Classifier(task.encoder, 2)
    objective = TransportObjective(task, network, task.train, **METHOD.options)
    step_count = workload.scale_batch_count(STEP_COUNT)
    return 60 * step_count / measure_trainer_seconds(workload, network, objective, step_count)


class ReferenceTrainer:
    """OT^NN on transformers and POT. `is_tuned` adds autocast, length-sorted sub-batches and fused AdamW."""

    def __init__(self, workload: Workload, is_tuned: bool) -> None:
        task = create_transport_task(workload)
        self._settings = task.settings.ot
        self._is_tuned = is_tuned
        self._device, self._dtype = workload.device_config.device, workload.device_config.dtype
        self._source, self._target = task.matching_source, task.train
        self._source_embeddings, self._target_embeddings = task.vectors(self._source), task.vectors(self._target)
        self._neighbors, _ = find_nearest_neighbors(self._target_embeddings, self._source_embeddings, self._settings.k)
        self._batches = Batches((len(self._source), len(self._target)), BATCH_SIZE, 0)
        self._tokenizer = PaddingTokenizer(workload)
        self._model = AutoModel.from_pretrained(workload.encoder_directory).to(self._device).train()
        self._head = torch.nn.Linear(self._model.config.hidden_size, 2, device=self._device)
        parameters = [*self._model.parameters(), *self._head.parameters()]
        self._optimizer = torch.optim.AdamW(parameters, lr=2e-5, fused=is_tuned or None)

    def run_steps(self, steps: range) -> None:
        for step in steps:
            self._compute_loss(*self._batches[step]).backward()
            self._optimizer.step()
            self._optimizer.zero_grad()

    def _compute_loss(self, source_indices: np.ndarray, target_indices: np.ndarray) -> Tensor:
        settings = self._settings
        plan = torch.tensor(self._solve_plan(source_indices, target_indices), device=self._device)
        source_texts = [self._source.texts[index] for index in source_indices]
        target_texts = [self._target.texts[index] for index in target_indices]
        source_vectors, target_vectors = self._encode_texts(source_texts + target_texts).split(BATCH_SIZE)
        target_labels = torch.tensor(self._target.labels[target_indices], device=self._device)

        squared_distances = torch.cdist(source_vectors, target_vectors) ** 2
        log_likelihoods = self._head(source_vectors).log_softmax(1)[:, target_labels]
        pair_losses = settings.alpha * squared_distances - settings.beta * log_likelihoods
        target_loss = cross_entropy(self._head(target_vectors), target_labels)
        return (plan * pair_losses).sum() + settings.theta_t * target_loss

    def _solve_plan(self, source_indices: np.ndarray, target_indices: np.ndarray) -> np.ndarray:
        settings = self._settings
        squared_distances = ot.dist(self._source_embeddings[source_indices], self._target_embeddings[target_indices])
        has_other_label = self._source.labels[source_indices, None] != self._target.labels[target_indices]
        cost = settings.alpha * squared_distances + 2 * settings.beta * has_other_label
        is_neighbor = (source_indices[:, None, None] == self._neighbors[target_indices]).any(axis=2)
        masked_cost = np.where(is_neighbor, cost, cost.max())
        marginal = ot.unif(BATCH_SIZE)
        return ot.sinkhorn_unbalanced(
            marginal, marginal, masked_cost, settings.epsilon, settings.lam, reg_type="entropy"
        )

    def _encode_texts(self, texts: list[str]) -> Tensor:
        if self._is_tuned:
            order, sub_batch_size = np.argsort(self._tokenizer.count_tokens(texts)), SUB_BATCH_SIZE
        else:
            order, sub_batch_size = np.arange(len(texts)), BATCH_SIZE
        vectors = []
        with torch.autocast(self._device.type, self._dtype, enabled=self._is_tuned and self._dtype != torch.float32):
            for indices in np.split(order, len(texts) // sub_batch_size):
                inputs = self._tokenizer.encode_batch([texts[index] for index in indices]).to(self._device)
                vectors.append(self._model(**inputs).last_hidden_state[:, 0])
        return torch.cat(vectors).float()[np.argsort(order)]


def measure_reference(workload: Workload, base_step_count: int, is_tuned: bool) -> float:
    trainer = ReferenceTrainer(workload, is_tuned)
    trainer.run_steps(range(WARMUP_STEPS if is_tuned else 1))  # fp32 matrix multiplications compile no kernels.
    timed_steps = range(WARMUP_STEPS, WARMUP_STEPS + workload.scale_batch_count(base_step_count))
    return 60 * len(timed_steps) / workload.measure_seconds(lambda: trainer.run_steps(timed_steps))


OTNN = Contender("otnn", measure_otnn, tunes_allocator=True)
PLAIN = Contender("plain", partial(measure_reference, base_step_count=SLOW_STEP_COUNT, is_tuned=False))
TUNED = Contender("tuned", partial(measure_reference, base_step_count=STEP_COUNT, is_tuned=True))
SECTION = ThroughputSection(
    "An OT^NN step",
    "Steps/min",
    contenders=[OTNN, PLAIN, TUNED],
    ratios=[(OTNN, PLAIN), (OTNN, TUNED)],
    corpus_names=["ethos"],
)
