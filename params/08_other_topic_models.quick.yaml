# Real data on two cores: the notebook's own defaults, listed where the paper profile differs.
corpus_tokens: 2000000
thin: true
backends: [tomotopy, gibbs, gensim, gaussian, etm]
max_epochs: 60
patience: 4
em_interval: 50
seeds: [0, 1, 2]
lambdas: [0.0001, 0.001, 0.01]
alphas: [0.0001, 1.0]
l1_rates: [2.0e-07, 2.0e-06, 2.0e-05]
l2_rates: [1.0e-05, 0.0001, 0.001]
