corpus_size: 1000
n_labels: 400
