# Seconds, on the demo data: it shows that the notebook runs, and nothing else.
dataset: demo
max_samples: 300
corpus_tokens: 20000
n_topics: 5
seeds: [0, 1]
corpora: [demo]
embedding_size: 8
window: 3
networks: [mlp, lstm]
layers: [1]
hidden_size: 8
max_epochs: 2
lambdas: [0.001, 0.1]
alphas: [1.0]
l1_rates: [2.0e-06]
l2_rates: [0.001]
