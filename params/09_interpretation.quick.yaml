# Real data on two cores: the notebook's own defaults, listed where the paper profile differs.
n_labels: 1000
clustering_corpus_size: 4000
seeds: [0, 1, 2]
