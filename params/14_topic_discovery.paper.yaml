# The paper's teacher is fitted by variational EM.
backend: gensim
seeds: [0, 1, 2, 3, 4]
