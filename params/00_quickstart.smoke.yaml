corpus_size: 300
label_counts: [60, 120]
seeds: [0, 1]
