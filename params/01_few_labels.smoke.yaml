tasks: [demo]
label_counts: [60]
peers: [TF-IDF, TF-IDF + LSA, LDA features, skip-gram]
ablation_counts: [60]
lstm_tasks: []
small_tasks: []
seeds: [0]
corpus_size: 100
