# The settings of the paper's §7.4, but training stops after 50 epochs without gain.
corpus_tokens: 0
backend: gensim
max_epochs: 600
patience: 50
em_interval: 1
