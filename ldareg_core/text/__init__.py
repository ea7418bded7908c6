"""From texts and labels to the numbers that a model reads."""
