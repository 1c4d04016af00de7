"""How sure a fit is of its parameters."""


class Uncertainty:
    """Methods for every estimator that has a likelihood."""
