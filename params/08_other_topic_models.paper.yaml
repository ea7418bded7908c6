# The settings of the paper's §7.4. Slow: hours to days on a CPU.
corpus_tokens: 0
thin: false
seeds: [0, 1, 2, 3, 4]
backends: [gensim, tomotopy, gibbs, gaussian, etm]
hidden_size: 128
max_epochs: 600
patience: 600
em_interval: 1
lambdas: [0.001]
alphas: [1.0]
l1_rates: [2.0e-06]
l2_rates: [0.001]
