"""R's mclust, called through Rscript."""

import io
import os
import subprocess
import tempfile

import numpy as np


def mclust(X: np.ndarray, arguments: str, repeats: int) -> np.ndarray:
    """One row per seed: seconds inside R, log-likelihood, and BIC with smaller being better."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/X.txt", X)
        script = f"""
            suppressMessages(library(mclust)); X <- as.matrix(read.table("X.txt"))
            for (seed in 1:{repeats}) {{
                set.seed(seed)
                time <- system.time(fit <- Mclust(X, {arguments}, verbose = FALSE))[["elapsed"]]
                found <- if (is.null(fit)) c(-Inf, Inf) else c(fit$loglik, -fit$bic)
                cat(format(c(time, found), digits = 15), "\\n")
            }}"""
        with open(f"{folder}/run.R", "w") as file:
            file.write(script)
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        output = subprocess.check_output(["Rscript", "run.R"], cwd=folder, env=environment)
    return np.loadtxt(io.BytesIO(output), ndmin=2)
