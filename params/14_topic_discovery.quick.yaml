# Real data on two cores: the notebook's own defaults, listed where the paper profile differs.
backend: gibbs
seeds: [0, 1, 2]
