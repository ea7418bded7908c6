# Patient records: the open MIMIC-IV demo, with Ohsumed. Put your own MIMIC folder in its place.
tasks: [mimic-iv-demo]
n_labels: 0
topic_counts: [20, 50, 100]
