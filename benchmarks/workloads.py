"""The problems that every contender fits. NumPy only: the peers have their own environment."""

import itertools
import math
from typing import NamedTuple

import numpy as np

INTERCEPT, DELTA_F, SIGMA = 10.0, 5.0, 3.0  # bounds; every baseline is 0 and every step is 1
SCATTER, GROUP_SD, TIMESCALE, DISPERSION = 1.0, 3.0, 30.0, 3.0


class Workload(NamedTuple):
    family: str
    n_rows: int
    n_covariates: int
    order: int
    n_groups: int = 0  # whose intercepts vary
    extra: str = ""  # "scatter", "errors" or "serial"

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
        f = 1 + linear + 0.3 * bent**2 * (self.order > 1)
        data = dict(zip(self.names, x, strict=True))
        if self.n_groups:
            data["group"] = np.arange(self.n_rows) % self.n_groups
            f += 0.7 * rng.standard_normal(self.n_groups)[data["group"]]
        if self.extra == "scatter":
            noise *= np.exp(0.4 * x[0] - 0.2 * x[-1])
        if self.extra == "errors":
            data["size"] = rng.uniform(0.2, 0.8, self.n_rows)
            noise += 2 * data["size"] * rng.standard_normal(self.n_rows)
        if self.extra == "serial":
            data["size"] = rng.gamma(2, 0.5, self.n_rows).cumsum()
            for row, kept in enumerate(np.exp(-np.diff(data["size"]) / 3.5), start=1):
                noise[row] = kept * noise[row - 1] + np.sqrt(1 - kept**2) * noise[row]
        if self.family in ("normal", "student_t", "lognormal"):
            y = f + 0.5 * noise
            return data | {"y": np.exp(y) if self.family == "lognormal" else y}
        size = (
            np.ones(self.n_rows, int) if self.family == "bernoulli" else rng.integers(1, 10, len(f))
        )
        if self.family in ("bernoulli", "binomial"):
            return data | {"size": size, "y": rng.binomial(size, 1 / (1 + np.exp(1 - f)))}
        factor = rng.gamma(4, 0.25, len(f)) if self.family == "negative_binomial" else 1
        return data | {"size": size, "y": rng.poisson(size * factor * np.exp(f / 2))}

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
        family = {
            "binomial": tn.Binomial("size"),
            "poisson": tn.Poisson("size"),
            "negative_binomial": tn.NegativeBinomial("size", dispersion=DISPERSION),
            "errors": tn.Normal(errors="size"),
            "serial": tn.Normal(times="size", timescale=TIMESCALE),
        }
        return tn.TaylorRegression(
            "y",
            covariates,
            self.order,
            prior,
            family=family.get(self.extra or self.family, self.family),
            scatter=tn.Scatter(1, SCATTER) if self.extra == "scatter" else None,
            hierarchy=tn.Hierarchy("group", GROUP_SD) if self.n_groups else None,
        )


WORKLOADS = {
    "normal-300": Workload("normal", 300, 3, 2),
    "normal-100k": Workload("normal", 100_000, 8, 2),
    "student-1k": Workload("student_t", 1_000, 3, 2),
    "student-10k": Workload("student_t", 10_000, 3, 2),
    "student-50": Workload("student_t", 50, 2, 2),
    "normal-5k": Workload("normal", 5_000, 4, 3),
}
PLAIN = list(WORKLOADS)
for label, shape in {"100": (100, 2, 2), "1k": (1_000, 3, 2)}.items():
    for family in ("lognormal", "bernoulli", "binomial", "poisson", "negative_binomial"):
        WORKLOADS[f"{family}-{label}"] = Workload(family, *shape)
    for extra in ("scatter", "errors", "serial"):
        WORKLOADS[f"{extra}-{label}"] = Workload("normal", *shape, extra=extra)
WORKLOADS |= {
    "poisson-10k": Workload("poisson", 10_000, 3, 2),
    "scatter-10k": Workload("normal", 10_000, 3, 2, extra="scatter"),
    "groups-20x3": Workload("normal", 60, 2, 2, 20),
    "groups-20x50": Workload("normal", 1_000, 3, 2, 20),
    "groups-1000x5": Workload("normal", 5_000, 3, 2, 1_000),
}
