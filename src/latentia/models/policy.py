"""The tuning numbers of the search. `benchmarks/ablation.py` shows what its rules are worth."""

# Effort
BUDGET = 6e10  # operations for an exhaustive search: a few seconds
QUICK_BUDGET = 3e9  # and for any other
FEWEST_COSTED_ROWS = 500  # on fewer, a pass costs what Python does
PATIENCE = 6  # races without a gain that end an exhaustive search
SHORT_PATIENCE = 2  # the same if starts agree; also the most that `MANY` adds in a quick search
AGREEMENT = 3  # starts at the best maximum, after which it is not in doubt
SAME_MAXIMUM = 0.05  # nats between two objectives
ROUGHNESS = 40  # times that, in a search that is not exhaustive
CHANCE, CHANCE_PER_PARAMETER = 10, 1.25  # nats that a component may gain without being real

# Races
ENTRANTS, QUICK_ENTRANTS, FEWEST_ENTRANTS = 32, 12, 4
PASSES_PER_RACE = 50  # for each entrant, by which the budget is divided
SURVIVING = 0.35  # of the entrants, after each round
SHORT_ROUND, LONG_ROUND = 3, 11  # iterations

# Starts
LLOYD_ITERATIONS = 6
MANY = 12  # components, from which no random start is likely to be free of faults
WIDEST_TO_WHITEN = 64  # columns
FEWEST_COMPLETE = 0.2  # of the rows, for those with holes to be left out of whitening
WIDEST_WINDOW = 25  # steps to each side, for the moving averages of a sequence
STAGED_EVERY = 6  # of the starts that use the order of the steps, one is of stages in turn
VARIATIONAL_SIZES = 8  # numbers of components among the starts of a variational model

# Breathing k-means
MOST_BREATHS = 30
LEAST_BREATH_GAIN = 0.1  # of a cluster's mean inertia

# Moves
WEAKEST = 3  # components of which one is tried for removal
SHAKEN = 0.25  # of the moves in an exhaustive search
SHAKEN_ROWS = 0.3, 0.9  # the range of the share of rows that such a move keeps

# Samples of large tables
MOST_EXHAUSTIVE_ROWS = 10_000  # distinct ones
GROWTH = 6  # from one sample to the next
TAIL = 256  # worst-explained rows that join the sample when looking for a missed cluster
OUT_OF_LINE = 1.3  # times as far down as the model predicts, for the worst of them
SKETCHED_STEPS, SKETCHED_SEQUENCES = 4096, 16  # for a chain whose states come in order

# Selection
QUICK_TOL, QUICK_GAIN = 1e-4, 0.5  # nats that a candidate's quick fit may leave: per row, or in all
EFFORTS = 0.3, 0.1, 0.1  # shares of the budget, for the leading candidates
