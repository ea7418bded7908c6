"""From a user's own files to a model, predictions and a report: what `ldareg fit` and `predict` do."""
