# The open MIMIC-IV demo: the notebook's own defaults, listed where the paper profile differs.
source: mimic-iv-demo
literature: ohsumed
rule: loose
min_features: 0
seeds: [0, 1, 2]
