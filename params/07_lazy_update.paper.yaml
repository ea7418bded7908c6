# The settings of the paper's §7.4. Slow: hours to days on a CPU.
corpus_tokens: 0
thin: false
seeds: [0, 1, 2, 3, 4]
backend: gensim
max_epochs: 600
warmups: [1, 2, 5, 10, 20, 50]
alpha: 1.0
