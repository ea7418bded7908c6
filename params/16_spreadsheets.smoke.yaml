# Seconds, on the demo data.
tables: [demo]
other_tables: []
large_corpora: []
corpus_size: 300
few: 30
many: 60
more: []
seeds: [0, 1]
with_tuning: false
