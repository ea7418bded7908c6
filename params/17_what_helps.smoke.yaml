# Seconds, on the demo data: it shows that the notebook runs, and nothing else.
dataset: demo
max_samples: 300
corpus_tokens: 20000
n_topics: 5
seeds: [0, 1]
corpus: demo
hidden_size: 8
max_epochs: 2
lambdas: [0.001]
