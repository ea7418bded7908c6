# Seconds, on the demo data: it shows that the notebook runs, and nothing else.
datasets: [demo]
seeds: [0]
n_topics: 4
word: film
