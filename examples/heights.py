"""Heights of 112 women and 88 men (Davis, 1990), with sex known, partly known and hidden.

It is one model and one algorithm. A known label only settles that row's responsibilities.
"""

from pathlib import Path

import numpy as np
import polars as pl

import latentia as lt

people = pl.read_csv(Path(__file__).parents[1] / "tests/data/davis.csv")
heights, sex = people.select("height"), people["sex"].to_numpy()
every_fifth = np.where(np.arange(len(sex)) % 5 == 0, sex, None)

for known, labels in [("known", sex), ("partly known", every_fifth), ("hidden", None)]:
    model = lt.GaussianMixture(2, covariance_type="tied", random_state=0)
    model.fit(heights, labels=labels)
    (women, men), share = model.means_[:, 0], model.weights_[0]
    right = np.mean((model.predict_proba(heights)[:, 0] > 0.5) == (sex == "F"))
    print(f"Sex {known}: women {women:.1f} cm, men {men:.1f} cm, {share:.0%} women; ", end="")
    print(f"height alone tells {right:.0%} apart")
