# Patient records: the open MIMIC-IV demo, with Ohsumed. Put your own MIMIC folder in its place.
dataset: mimic-iv-demo
corpus: literature
n_topics: 50
max_epochs: 600
patience: 30
batch_sizes: [128]
stop_words: [kept]
