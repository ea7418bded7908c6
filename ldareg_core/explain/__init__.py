"""Explanations of predictions and of neurons, as DataFrames."""
