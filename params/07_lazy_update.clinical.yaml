# Patient records: the open MIMIC-IV demo, with Ohsumed. Put your own MIMIC folder in its place.
dataset: mimic-iv-demo
corpus: literature
n_topics: 50
