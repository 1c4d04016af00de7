"""The tuning numbers of the search. `benchmarks/ablation.py` shows what its rules are worth."""

# Effort
BUDGET = 6e10  # operations for an exhaustive search: a few seconds
QUICK_BUDGET = 3e9  # and for any other
PATIENCE = 6  # races without a gain that end an exhaustive search
AGREEMENT = 3  # starts at the best maximum, after which it is not in doubt
SAME_MAXIMUM = 0.05  # nats between two objectives
ROUGHNESS = 40  # times that, in a search that is not exhaustive

# Races
ENTRANTS, QUICK_ENTRANTS, FEWEST_ENTRANTS = 32, 12, 4
PASSES_PER_RACE = 50  # for each entrant, by which the budget is divided
SURVIVING = 0.35  # of the entrants, after each round
SHORT_ROUND, LONG_ROUND = 4, 11  # iterations

# Starts
LLOYD_ITERATIONS = 3
MANY = 12  # components, from which no random start is likely to be free of faults

# Samples of large tables
MOST_EXHAUSTIVE_ROWS = 10_000  # distinct ones
GROWTH = 6  # from one sample to the next
TAIL = 256  # worst-explained rows that join the sample when looking for a missed cluster
