# Patient records: the open MIMIC-IV demo, with Ohsumed. Put your own MIMIC folder in its place.
dataset: mimic-iv-demo
corpora: [literature]
n_topics: 50
max_epochs: 600
patience: 30
lambdas: [0.01, 0.1, 1.0]
