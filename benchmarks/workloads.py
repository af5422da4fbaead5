"""The problems that every contender fits. NumPy only: the peers have their own environment."""

import itertools
import math
from typing import NamedTuple

import numpy as np

INTERCEPT, DELTA_F, SIGMA = 10.0, 5.0, 3.0  # bounds; every baseline is 0 and every step is 1


class Workload(NamedTuple):
    family: str
    n_rows: int
    n_covariates: int
    order: int

    @property
    def terms(self):
        combinations = itertools.combinations_with_replacement
        return [t for k in range(self.order + 1) for t in combinations(range(self.n_covariates), k)]

    @property
    def names(self):
        return [f"x{i}" for i in range(self.n_covariates)]

    def data(self, seed):
        """Covariates with correlation 0.3 and off the baseline, and a new smooth truth."""
        rng = np.random.default_rng(seed)
        x = 0.3 + 0.84 * rng.standard_normal((self.n_covariates, self.n_rows))
        x += 0.55 * rng.standard_normal(self.n_rows)
        # After a matrix product, idle BLAS threads would spin on the cores into the timed fit.
        linear, bent = np.einsum("km,mn->kn", rng.uniform(-1, 1, (2, self.n_covariates)), x)
        noise = rng.standard_t(4 if self.family == "student_t" else 1e9, self.n_rows)
        y = 1 + linear + 0.3 * bent**2 * (self.order > 1) + 0.5 * noise
        return dict(zip(self.names, x, strict=True)) | {"y": y}

    def scaled_design(self, data):
        """Columns scaled so that every coefficient has a standard normal prior."""
        x, ones = [data[name] for name in self.names], np.ones(len(data["y"]))
        columns = [
            math.prod((x[i] for i in term), start=ones * (DELTA_F if term else INTERCEPT) / 2.33)
            for term in self.terms
        ]
        return np.column_stack(columns)

    def model(self):
        import taylor_numpyro as tn

        covariates = dict.fromkeys(self.names, tn.Covariate(0, 1))
        prior = tn.ContainmentPrior((-INTERCEPT, INTERCEPT), DELTA_F, sigma=SIGMA)
        return tn.TaylorRegression("y", covariates, self.order, prior, family=self.family)


WORKLOADS = {
    "normal-300": Workload("normal", 300, 3, 2),
    "normal-100k": Workload("normal", 100_000, 8, 2),
    "student-1k": Workload("student_t", 1_000, 3, 2),
    "student-10k": Workload("student_t", 10_000, 3, 2),
    "student-50": Workload("student_t", 50, 2, 2),
    "normal-5k": Workload("normal", 5_000, 4, 3),
}
