"""Eq. 6, 7 and 10 of the paper, transcribed literally in float64. W is I×J, Φ is K×J and Θ is I×K."""

import numpy as np


def penalty_gradient(weights, theta, phi, strength):
    """The second term of Eq. 6."""
    gradient = np.zeros(weights.shape)
    for i, j in np.ndindex(weights.shape):
        probability = sum(phi[k, j] * theta[i, k] for k in range(len(phi)))
        gradient[i, j] = -strength * np.sign(weights[i, j]) * np.log(probability)
    return gradient


def responsibilities(theta, phi):
    """Eq. 7, I×J×K."""
    shares = np.zeros((len(theta), phi.shape[1], len(phi)))
    for i, j, q in np.ndindex(shares.shape):
        shares[i, j, q] = theta[i, q] * phi[q, j] / sum(theta[i, k] * phi[k, j] for k in range(len(phi)))
    return shares


def updated_theta(weights, theta, phi, strength, alpha):
    """Eq. 10, with the Dirichlet parameter 1 + α/K."""
    shares, dirichlet = responsibilities(theta, phi), 1 + alpha / len(phi)
    counts = np.zeros(theta.shape)
    for i, q in np.ndindex(theta.shape):
        evidence = sum(shares[i, j, q] * strength * abs(weights[i, j]) for j in range(phi.shape[1]))
        counts[i, q] = (dirichlet - 1) + evidence
    return counts / counts.sum(axis=1, keepdims=True)


def em_objective(weights, theta, phi, strength, alpha):
    """The prior's part of Eq. 5."""
    return -strength * (np.abs(weights) * np.log(theta @ phi)).sum() - alpha / len(phi) * np.log(theta).sum()
