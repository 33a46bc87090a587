"""Binary logistic regression with a Gaussian prior that is centered on a known classifier."""

import numpy as np


def fit_logistic_with_prior(
    vectors: np.ndarray,
    labels: np.ndarray,
    row_weights: np.ndarray,
    prior_weight: np.ndarray,
    prior_deviation: float,
    prior_directions: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Return the maximum a posteriori weight of shape (width,), and the bias, which has no prior.

    The prior is weight = prior_weight + prior_deviation * u + prior_directions.T @ v, with u and v standard normal.

    Args:
        vectors: Shape (rows, width).
        labels: 0 or 1, of shape (rows,).
        row_weights: The weight of each row's log-likelihood.
        prior_weight: The prior's mean.
        prior_deviation: Its standard deviation in every direction.
        prior_directions: Shape (directions, width). Each adds its length as a standard deviation along itself.
    """
    from scipy.optimize import minimize
    from scipy.special import expit

    mean_vector = vectors.mean(axis=0, dtype=np.float64)
    centered_vectors = vectors - mean_vector
    basis = np.vstack([prior_deviation * np.eye(vectors.shape[1]), prior_directions])
    features, offsets = centered_vectors @ basis.T, centered_vectors @ prior_weight

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients, intercept = parameters[:-1], parameters[-1]
        logits = offsets + features @ coefficients + intercept
        loss = row_weights @ (np.logaddexp(0, logits) - labels * logits) + coefficients @ coefficients / 2
        residuals = row_weights * (expit(logits) - labels)
        return loss, np.append(residuals @ features + coefficients, residuals.sum())

    solution = minimize(compute_loss_and_gradient, np.zeros(len(basis) + 1), jac=True, method="L-BFGS-B", tol=1e-12).x
    weight = prior_weight + solution[:-1] @ basis
    return weight, float(solution[-1] - mean_vector @ weight)
