# The settings of the paper's §7.4. Slow: hours to days on a CPU.
corpus_tokens: 0
thin: false
seeds: [0, 1, 2, 3, 4]
backend: gensim
networks: [mlp, lstm]
hidden_size: 128
max_epochs: 600
patience: 600
em_interval: 1
batch_sizes: [128]
stop_words: [kept]
