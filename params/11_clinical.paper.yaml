# The settings of the paper's §7.1–7.4. It needs MIMIC-III and PMC full texts in these folders.
source: data/mimic-iii
literature: data/pmc
rule: paper
min_features: 10
seeds: [0, 1, 2, 3, 4]
