# Patient records: the open MIMIC-IV demo, with Ohsumed. Put your own MIMIC folder in its place.
task_name: mimic-iv-demo
n_labels: 0
