# Real data on two cores: the notebook's own defaults, listed where the paper profile differs.
corpus_tokens: 2000000
thin: true
backend: tomotopy
networks: [mlp]
max_epochs: 60
patience: 4
em_interval: 50
batch_sizes: [128, 10]
stop_words: [kept, removed]
