"""Runs notebooks: typed parameters, records, offline reports and sweeps."""
