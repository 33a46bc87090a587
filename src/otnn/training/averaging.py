"""Weighted averages of networks that were trained from one initialization."""

from collections.abc import Iterable

from torch import Tensor, nn

type StateDict = dict[str, Tensor]


def clone_state_dict(network: nn.Module) -> StateDict:
    return {name: value.detach().clone() for name, value in network.state_dict().items()}


def average_state_dicts(weighted_states: Iterable[tuple[StateDict, float]]) -> StateDict:
    """Return a running weighted mean: each state is read before the next is produced, and equal values stay exact."""
    mean_state: StateDict = {}
    total_weight = 0.0
    for state, weight in weighted_states:
        if not total_weight:
            mean_state = {name: value.clone() for name, value in state.items()}
        else:
            for name, value in mean_state.items():
                if value.is_floating_point():
                    value.lerp_(state[name], weight / (total_weight + weight))
        total_weight += weight
    return mean_state
