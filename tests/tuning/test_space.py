import numpy as np
import pytest
from synthetic_corpora import create_transfer_data
from training_helpers import create_task

from otnn.encoder.device import to_device
from otnn.methods.catalog import METHODS
from otnn.methods.transport import TransportObjective
from otnn.model.classifier import Classifier
from otnn.settings.schema import SearchRange
from otnn.tuning.space import SearchSpace


def test_grid_clips_k_to_source_size_and_lists_each_choice_once():
    ranges = {"ot.k": SearchRange(choices=(10, 30, 300, 500))}
    space = SearchSpace.create(ranges, {"ot.k": 100}, source_row_count=240)

    k_values = [values["ot.k"] for values in space.enumerate_grid(seed=0)]

    assert k_values[0] == 100
    assert sorted(k_values) == [10, 30, 100, 240]


def test_scaling_the_plan_settings_keeps_the_plan_and_scales_the_transport_loss(tmp_path, encoder):
    """So the common scale of the four settings is a loss weight, and not a redundant dimension of the search."""
    data, values = create_transfer_data(), {"ot.alpha": 0.05, "ot.beta": 10, "ot.epsilon": 0.2, "ot.lambda": 0.5}
    tasks = [
        create_task(tmp_path, encoder, "otnn", data, {key: scale * value for key, value in values.items()})
        for scale in (1, 3)
    ]
    network = Classifier(tasks[0].encoder, 2).eval()
    plans, losses = [], []
    for task in tasks:
        objective = TransportObjective(task, network, task.train, **METHODS["otnn"].options)
        (batch,) = objective.prepare_batches(0)
        terms = objective.compute_loss(network, to_device(batch.inputs, network.encoder.device))
        plans.append(batch.inputs.plan)
        losses.append(np.array([terms[name].item() for name in ("distance_loss", "label_loss", "target_loss")]))

    np.testing.assert_allclose(plans[1], plans[0], rtol=1e-5, atol=1e-12)
    assert losses[1] / losses[0] == pytest.approx([3, 3, 1], rel=1e-4)
