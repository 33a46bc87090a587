import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

import otnn
from otnn.core.transport import compute_transport_cost, select_rows_by_mass, transport_plan


def solve_reference_plan(cost, epsilon, lam, iterations):
    """Run the standard log-domain iteration, without acceleration."""
    (m, n), power = cost.shape, lam / (lam + epsilon)
    u, v = np.zeros(m), np.zeros(n)
    for _ in range(iterations):
        u = power * (-np.log(m) - logsumexp(v - cost / epsilon, axis=1))
        v = power * (-np.log(n) - logsumexp(u[:, None] - cost / epsilon, axis=0))
    return np.exp(u[:, None] + v - cost / epsilon)


def generate_cost(seed, beta, density=0.02, shape=(32, 32)):
    generator = np.random.default_rng(seed)
    source, target = (generator.normal(size=(rows, 16)) / 4 for rows in shape)
    same_label = (generator.random(shape[0]) < 0.35)[:, None] == (generator.random(shape[1]) < 0.35)
    return compute_transport_cost(source, target, same_label, generator.random(shape) < density, 0.05, beta)


def test_transport_plan_matches_known_values():
    expected = np.array([[0.51123, 0.18807], [0.18807, 0.51123]])
    assert otnn.transport_plan([[0, 1], [1, 0]], 1, 1) == pytest.approx(expected, abs=1e-5)
    assert otnn.transport_plan(np.zeros((32, 32)), 0.2, 0.5).sum() == pytest.approx(3.1748, abs=1e-4)


@pytest.mark.parametrize(
    ("epsilon", "beta", "lam"),
    [(0.2, 10, 0.5), (0.01, 10, 0.5), (0.2, 100, 0.5), (0.01, 100, 0.5), (0.04, 10, 10), (0.2, 0, 0.5)],
)
def test_transport_plan_matches_log_domain_reference(epsilon, beta, lam):
    cost = generate_cost(0, beta)
    expected = solve_reference_plan(cost, epsilon, lam, iterations=int(12 * (1 + lam / epsilon)) + 20)
    assert np.abs(transport_plan(cost, epsilon, lam) - expected).sum() < 1e-5 * expected.sum()


@given(st.integers(0, 999), st.floats(-2, 0.5), st.floats(-1, 2), st.floats(-1.3, 1), st.integers(1, 9))
def test_transport_plan_meets_optimality_condition(seed, log_epsilon, log_beta, log_lam, columns):
    epsilon, lam, cost = 10**log_epsilon, 10**log_lam, generate_cost(seed, 10**log_beta, 0.3, (6, columns))
    plan = transport_plan(cost, epsilon, lam)
    is_nonzero = plan > 1e-200
    i, j = np.nonzero(is_nonzero)
    log_marginal_ratios = np.log(6 * plan.sum(axis=1)[i]) + np.log(columns * plan.sum(axis=0)[j])
    gradient = cost[is_nonzero] + epsilon * np.log(plan[is_nonzero]) + lam * log_marginal_ratios
    assert (plan[is_nonzero] * np.abs(gradient)).sum() <= 1e-4 * epsilon * plan.sum()


@given(st.integers(0, 999), st.floats(0.1, 10))
def test_transport_plan_is_scale_invariant(seed, scale):
    cost = generate_cost(seed, 10, shape=(8, 8), density=0.2)
    assert transport_plan(scale * cost, 0.2 * scale, 0.5 * scale) == pytest.approx(
        transport_plan(cost, 0.2, 0.5), abs=1e-7
    )


def test_transport_cost_sums_terms_and_masks_non_neighbors():
    source, target = np.array([[1.0, 0], [0, 1]]), np.array([[1.0, 0], [-1, 0]])
    same_label = np.array([[True, False], [True, True]])
    assert compute_transport_cost(source, target, same_label, None, 0.5, 10).tolist() == [[0, 22], [1, 1]]
    neighbors = np.array([[True, False], [False, True]])
    assert compute_transport_cost(source, target, same_label, neighbors, 0.5, 10).tolist() == [[0, 22], [22, 1]]


@given(st.integers(0, 999), st.floats(0, 0.5))
def test_select_rows_by_mass_drops_maximum_within_bound(seed, bound):
    plan = transport_plan(generate_cost(seed, 10), 0.2, 0.5)
    kept_indices = select_rows_by_mass(plan, bound)
    dropped_mass = np.delete(plan, kept_indices, axis=0).sum()
    assert dropped_mass <= bound + 1e-12
    assert not len(kept_indices) or dropped_mass + plan[kept_indices].sum(axis=1).min() > bound


@pytest.mark.parametrize("arguments", [([[np.nan]], 1, 1), ([1, 2], 1, 1), ([[1]], 0, 1), ([[1]], 1, -1)])
def test_transport_plan_rejects_invalid_arguments(arguments):
    with pytest.raises(otnn.OtnnError):
        transport_plan(*arguments)
