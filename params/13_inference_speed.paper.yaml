# The paper's teacher is fitted by variational EM.
backend: gensim
seeds: [0, 1, 2, 3, 4]
topic_counts: [10, 30, 50, 70]
large_count: 100
