# Real data on two cores: the notebook's own defaults, listed where the paper profile differs.
corpus_tokens: 2000000
thin: true
backend: tomotopy
max_epochs: 20
warmups: [1, 2, 5, 10, 20]
seeds: [0, 1, 2]
alpha: 0.0001
