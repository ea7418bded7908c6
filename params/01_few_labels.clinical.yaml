# Patient records: the open MIMIC-IV demo, with Ohsumed. Put your own MIMIC folder in its place.
tasks: [mimic-iv-demo]
label_counts: [30, all]
peers: [TF-IDF, TF-IDF + LSA, LDA features, skip-gram]
ablation_counts: [30]
lstm_tasks: [mimic-iv-demo]
small_tasks: []
