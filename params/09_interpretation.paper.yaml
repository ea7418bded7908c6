# As near to §7.6 as text allows: nearly all of 20 Newsgroups' labels, its whole corpus, and five seeds.
n_labels: 6000
clustering_corpus_size: 25000
seeds: [0, 1, 2, 3, 4]
