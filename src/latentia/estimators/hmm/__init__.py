"""Hidden Markov models: the general one, and those with hmmlearn's interface."""
