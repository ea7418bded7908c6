"""Rounds of labelling: which texts to ask for, and how the answers come back."""
