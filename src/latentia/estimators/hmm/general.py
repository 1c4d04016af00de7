"""The hidden Markov model for any table."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from latentia.engine import Array
from latentia.estimators.cells import Cells
from latentia.estimators.hmm import time_columns
from latentia.estimators.hmm.base import CHAIN_CONSTRAINTS
from latentia.estimators.hmm.methods import SequenceMethods
from latentia.estimators.hmm.sequences import Sequences
from latentia.estimators.hmm.setup import read_probabilities
from latentia.estimators.latent_methods import SHARED_CONSTRAINTS


class HMM(SequenceMethods):
    """A hidden Markov model for measurements, counts and categories, with gaps.

    Parameters
    ----------
    n_components : int
        The number of states.
    family, covariance_type
        What each state emits, as for `Mixture`. A column that counts the time is left out,
        unless it is given a family.
    startprob_init, transmat_init : array-like, optional
        Starting values. A zero stays zero, so a triangular matrix makes a left-to-right model.
    fixed : sequence of str, optional
        Which of "startprob" and "transmat" keep their starting values, or stay uniform without.
    startprob_prior, transmat_prior : float or array-like
        The parameters of Dirichlet priors; 1 is no prior.
    prior : "auto" or float
        As for `GaussianMixture`, on the emissions.
    algorithm : "viterbi" or "map"
        How `predict` decodes.
    tol, max_iter, n_init, accelerate, random_state, n_threads, weight_type
        As for `GaussianMixture`.

    Attributes
    ----------
    startprob_, transmat_ : ndarray
        Shapes (K,) and (K, K). Row i has the probabilities of the state that follows state i.
    occupancy_ : ndarray
        Each state's share of the training steps.
    blocks_, params_, families_, left_out_, categories_
        As for `Mixture`.
    labels_, classes_, log_likelihood_, history_, status_, message_, converged_, n_iter_
        As for `GaussianMixture`, and so are `n_parameters_`, `n_starts_` and `n_best_starts_`.

    Examples
    --------
    >>> from latentia.families import Poisson
    >>> counts = [[0], [2], [1], [19], [22], [20], [21], [1], [0]]
    >>> HMM(2, Poisson(), random_state=0).fit(counts).labels_
    array([0, 0, 0, 1, 1, 1, 1, 0, 0])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        CHAIN_CONSTRAINTS
        | {
            name: SHARED_CONSTRAINTS[name]
            for name in ("covariance_type", "prior", "tol", "max_iter")
        }
        | {
            "family": "no_validation",
            "startprob_init": ["array-like", None],
            "transmat_init": ["array-like", None],
            "fixed": [str, list, tuple, set, None],
        }
    )

    def __init__(
        self,
        n_components: int = 1,
        family: Any = None,
        *,
        covariance_type: str = "full",
        startprob_init: Any = None,
        transmat_init: Any = None,
        fixed: Sequence[str] | None = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        prior: float | Literal["auto"] = "auto",
        algorithm: str = "viterbi",
        tol: float = 1e-9,
        max_iter: int = 10_000,
        n_init: int | Literal["auto"] = "auto",
        accelerate: bool = True,
        random_state: Any = None,
        n_threads: int | None = None,
        weight_type: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.covariance_type = covariance_type
        self.startprob_init = startprob_init
        self.transmat_init = transmat_init
        self.fixed = fixed
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.prior = prior
        self.algorithm = algorithm
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.accelerate = accelerate
        self.random_state = random_state
        self.n_threads = n_threads
        self.weight_type = weight_type

    def _cells(self, X: Any, given: Sequences) -> Cells:
        table = self._preview(X)
        chooses = self.family is None or isinstance(self.family, Mapping)
        return table._replace(clocks=time_columns.find(X, table, given)) if chooses else table

    def _given(self) -> dict[str, Array]:
        k = self.n_components
        return {
            f"{name}_": read_probabilities(values, shape, f"{name}_init")
            for name, shape in (("startprob", (k,)), ("transmat", (k, k)))
            if (values := getattr(self, f"{name}_init")) is not None
        }

    def _fixed(self) -> set[str]:
        names = {self.fixed} if isinstance(self.fixed, str) else set(self.fixed or ())
        if strangers := names - {"startprob", "transmat"}:
            raise ValueError(
                f"fixed may name 'startprob' and 'transmat', but not {strangers.pop()!r}. "
                "A family has its own fixed argument."
            )
        return {f"{name}_" for name in names}

    def _limits(self, total_weight: float) -> tuple[float, int]:
        return self.tol, self.max_iter
