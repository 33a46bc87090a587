"""The transport plan of OT^NN (Bose et al. 2022, Equations 2 and 5). NumPy in and out."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from otnn.errors import OtnnError

_MAX_EXPONENT = 600  # exp(-cost / epsilon) leaves float64's range a little above 700.
_TOLERANCE = 1e-9
_MAX_ITERATIONS = 1000
_MAX_LOG_DOMAIN_ITERATIONS = 200_000


def compute_transport_cost(
    source: np.ndarray,
    target: np.ndarray,
    same_label: np.ndarray,
    neighbors: np.ndarray | None,
    alpha: float,
    beta: float,
) -> np.ndarray:
    """Return C_ij = alpha |s_i - t_j|^2 + beta |onehot(y_i) - onehot(y_j)|^2.

    `source` (m, d) and `target` (n, d) are sentence embeddings; `same_label` and `neighbors` are boolean (m, n).
    Where i is not a neighbor of j, the cost is max(C).
    """
    source, target = source.astype(np.float64), target.astype(np.float64)
    inner_products = np.einsum("id,jd->ij", source, target)
    squared_distances = (source**2).sum(1)[:, None] + (target**2).sum(1) - 2 * inner_products
    cost = alpha * squared_distances.clip(min=0) + 2 * beta * ~same_label
    return cost if neighbors is None else np.where(neighbors, cost, cost.max())


def transport_plan(cost: ArrayLike, epsilon: float, lam: float) -> np.ndarray:
    """Solve unbalanced optimal transport between the uniform marginals a and b:

        argmin_G  <G, C> + epsilon sum(G log G - G) + lam (KL(G 1 | a) + KL(G^T 1 | b))

    POT's Sinkhorn solves it. Where that underflows or stalls it returns a wrong plan, so those cases are
    solved in the log domain.

    Args:
        cost: The cost matrix C, of shape (m, n).
        epsilon: The entropic regularization coefficient.
        lam: The weight of the KL penalty on the marginals.

    Returns:
        The plan G, of shape (m, n).

    Raises:
        OtnnError: An argument is out of range, or the iteration does not converge.
    """
    cost = np.asarray(cost, dtype=np.float64)
    if cost.ndim != 2 or not cost.size:
        raise OtnnError(f"cost must be a non-empty matrix; got shape {cost.shape}.")
    if not np.isfinite(cost).all():
        raise OtnnError(f"cost must be finite; got {cost[~np.isfinite(cost)][0]}.")
    if not (0 < epsilon < np.inf and 0 < lam < np.inf):
        raise OtnnError(f"epsilon and lam must be finite and > 0; got epsilon={epsilon}, lam={lam}.")
    would_underflow = np.abs(cost).max() / epsilon >= _MAX_EXPONENT
    plan = None if would_underflow else _solve_sinkhorn(cost, epsilon, lam)
    return _solve_log_sinkhorn(cost, epsilon, lam) if plan is None else plan


def select_rows_by_mass(plan: np.ndarray, max_dropped_mass: float) -> np.ndarray:
    """Drop the lightest rows, up to `max_dropped_mass` in total, and return the sorted indices of the rest."""
    mass = plan.sum(axis=1)
    order = np.argsort(mass, kind="stable")
    return np.sort(order[np.cumsum(mass[order]) > max_dropped_mass])


def _solve_sinkhorn(cost: np.ndarray, epsilon: float, lam: float) -> np.ndarray | None:
    """Return POT's plan, or None if it violates the optimality condition."""
    m, n = cost.shape
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        # POT takes seconds to import, and emits a SyntaxWarning if it was installed without bytecode.
        from ot.unbalanced import sinkhorn_unbalanced

        # The reference measure c = 1 makes the regularizer the paper's entropy; POT's default is KL to a b^T.
        plan = sinkhorn_unbalanced(
            np.full(m, 1 / m),
            np.full(n, 1 / n),
            cost,
            epsilon,
            lam,
            c=np.ones((m, n)),
            numItermax=_MAX_ITERATIONS,
            stopThr=_TOLERANCE,
        )
        # At the optimum, C_ij + epsilon log G_ij + lam log(m r_i) + lam log(n c_j) = 0 for the marginals r and c.
        log_marginal_ratios = np.log(m * plan.sum(axis=1))[:, None] + np.log(n * plan.sum(axis=0))
        error = np.abs(np.exp(-(cost + lam * log_marginal_ratios) / epsilon) - plan).sum()
    return plan if error <= 1e-6 * plan.sum() else None


def _solve_log_sinkhorn(cost: np.ndarray, epsilon: float, lam: float) -> np.ndarray:
    """Run Sinkhorn on the potentials f and g, where G = exp((f_i + g_j - C_ij) / epsilon)."""
    m, n = cost.shape
    damping = epsilon * lam / (lam + epsilon)
    f, g = np.zeros(m), np.zeros(n)
    for _ in range(_MAX_LOG_DOMAIN_ITERATIONS):
        previous_f = f
        f = -damping * (np.log(m) + _compute_logsumexp((g - cost) / epsilon, axis=1))
        g = -damping * (np.log(n) + _compute_logsumexp((f[:, None] - cost) / epsilon, axis=0))
        # Adding a constant to f and subtracting it from g preserves G. The optimal shift
        # removes the iteration's slowest mode.
        source_log_sum = _compute_logsumexp(-f / lam, axis=0)
        target_log_sum = _compute_logsumexp(-g / lam, axis=0)
        shift = lam / 2 * (source_log_sum - np.log(m) - target_log_sum + np.log(n))
        f, g = f + shift, g - shift
        if np.abs(f - previous_f).max() < _TOLERANCE * epsilon + 1e-14 * np.abs(f).max():
            return np.exp((f[:, None] + g - cost) / epsilon)
    raise OtnnError(f"Sinkhorn does not converge with epsilon={epsilon}, lambda={lam}. Raise epsilon or lower lambda.")


def _compute_logsumexp(values: np.ndarray, axis: int) -> np.ndarray:
    """Compute logsumexp without SciPy's checks, which make it ten times slower on a batch-sized matrix."""
    maximum = values.max(axis=axis, keepdims=True)
    return np.log(np.exp(values - maximum).sum(axis=axis)) + maximum.squeeze(axis)
