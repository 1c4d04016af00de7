"""The whole of a model file: its heading, and which description each estimator has."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from latentia.estimators.bayesian_mixture import BayesianGaussianMixture
from latentia.estimators.classifier import MixtureClassifier
from latentia.estimators.gaussian_mixture import GaussianMixture
from latentia.estimators.hmm.categorical import CategoricalHMM
from latentia.estimators.hmm.counts import MultinomialHMM, PoissonHMM
from latentia.estimators.hmm.gaussian import GaussianHMM
from latentia.estimators.hmm.general import HMM
from latentia.estimators.hmm.gmm import GMMHMM
from latentia.estimators.hmm.variational import VariationalCategoricalHMM, VariationalGaussianHMM
from latentia.estimators.imputer import EMImputer
from latentia.estimators.kmeans import KMeans
from latentia.estimators.mixture import Mixture
from latentia.saving import arguments, hmms, mixtures, variational, variational_hmms, wrappers
from latentia.saving.fields import Field
from latentia.saving.values import Values

FORMAT, VERSION = "latentia-model", 1


class Kind(NamedTuple):
    write: Callable[[Any, Values], dict[str, Any]]
    read: Callable[[Any, Field, Values], None]


# Only these can be built from a file, which has their public names.
KINDS: dict[type, Kind] = {
    GaussianMixture: Kind(mixtures.write_gaussian, mixtures.read_gaussian),
    Mixture: Kind(mixtures.write_mixture, mixtures.read_mixture),
    BayesianGaussianMixture: Kind(variational.write_mixture, variational.read_mixture),
    KMeans: Kind(mixtures.write_kmeans, mixtures.read_kmeans),
    MixtureClassifier: Kind(wrappers.write_classifier, wrappers.read_classifier),
    EMImputer: Kind(wrappers.write_imputer, wrappers.read_imputer),
    HMM: Kind(hmms.write_general, hmms.read_general),
    **dict.fromkeys(
        (GaussianHMM, GMMHMM, CategoricalHMM, PoissonHMM, MultinomialHMM),
        Kind(hmms.write_classic, hmms.read_classic),
    ),
    VariationalGaussianHMM: Kind(variational_hmms.write, variational_hmms.read),
    VariationalCategoricalHMM: Kind(variational_hmms.write, variational_hmms.read),
}


def write(estimator: Any, values: Values) -> dict[str, Any]:
    kind = type(estimator)
    if kind not in KINDS:
        raise TypeError(
            f"save(estimator, path) takes one of Latentia's own estimators, not {kind}."
        )
    check_is_fitted(estimator, msg="This %(name)s is not fitted, so there is nothing to save.")
    heading = {"format": FORMAT, "version": VERSION, "written_by": version("latentia")}
    heading |= {"estimator": kind.__name__, "arguments": arguments.write(estimator, values)}
    with np.errstate(all="ignore"):
        return heading | KINDS[kind].write(estimator, values)


def read(document: Any, values: Values) -> Any:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError("it is not a Latentia model.")
    saved = Field(document)
    if (found := saved["version"].count(least=1)) > VERSION:
        raise ValueError(
            f"it has version {found} of the model format, and this release reads up to version "
            f"{VERSION}. Upgrade Latentia."
        )
    by_name = {kind.__name__: kind for kind in KINDS}
    kind = by_name[saved["estimator"].choice(by_name)]
    estimator = arguments.read(kind, saved["arguments"], values)
    with np.errstate(all="ignore"):  # results are checked instead
        KINDS[kind].read(estimator, saved, values)
    return estimator
