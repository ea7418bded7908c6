# Seconds: it shows that the notebook runs, and nothing else.
n_labels: 5
n_topics: 5
max_epochs: 3
seeds: [0]
