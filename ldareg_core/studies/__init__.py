"""Tasks, baselines and cached trials, each of which gives one tidy row."""
