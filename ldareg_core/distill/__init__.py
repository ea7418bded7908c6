"""The second paper: a network that learns to imitate LDA's inference."""
