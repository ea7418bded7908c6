# The paper's teacher is fitted by variational EM, and its times are the mean of ten runs.
backend: gensim
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
