"""The experiments of *Learning from LDA*."""
