"""Weighted naive Bayes (Wang and Manning 2012) for two classes.

Each feature is scaled by its naive Bayes log-count ratio, and a linear machine with a margin
then re-weights it. The result is still one weight per feature.
"""

import numpy as np
from scipy import optimize, sparse


def fit(
    features: sparse.csr_array, positive: np.ndarray, cost: float = 1.0, smoothing: float = 1.0
) -> tuple[np.ndarray, float]:
    """Weights and bias for rows of about unit length. `positive` says which rows are."""
    present = features.sign()
    counts = np.stack([~positive, positive]).astype(np.float32) @ present + smoothing
    shares = np.log(counts / counts.sum(axis=1, keepdims=True))
    ratios = shares[1] - shares[0]
    signs = np.where(positive, 1.0, -1.0)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        short = np.maximum(0, 1 - signs * (features @ (point[1:] * ratios) + point[0]))
        pull = -2 * cost * signs * short
        slope = np.concatenate([[pull.sum()], (pull @ features) * ratios]) + point
        return cost * short @ short + point @ point / 2, slope

    start = np.zeros(features.shape[1] + 1)
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 40}).x
    return best[1:] * ratios, float(best[0])
