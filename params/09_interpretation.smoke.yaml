# Seconds, on the demo data: it shows that the notebook runs, and nothing else.
tasks: [demo]
n_labels: 100
corpus_size: 200
n_texts: 10
topic_counts: [3, 6]
clustering_corpus_size: 50
seeds: [0]
