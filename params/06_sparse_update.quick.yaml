# Real data on two cores: the notebook's own defaults, listed where the paper profile differs.
corpus_tokens: 2000000
thin: true
backend: tomotopy
networks: [mlp, lstm]
max_epochs: 3
em_interval: 50
seeds: [0, 1, 2]
