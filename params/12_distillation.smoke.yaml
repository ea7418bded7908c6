# Seconds, on the demo data: it shows that the notebook runs, and nothing else.
datasets: [demo]
seeds: [0]
topic_counts: [3, 4]
main_count: 4
large_count: 5
