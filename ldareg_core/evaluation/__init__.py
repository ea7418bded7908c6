"""Baselines, scores and intervals."""
