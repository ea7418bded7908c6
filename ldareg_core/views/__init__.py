"""Figures and tables for the notebooks."""
