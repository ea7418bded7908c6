"""Sparse layers, networks, priors and the training loop. Takes arrays; needs only torch, NumPy and SciPy."""
