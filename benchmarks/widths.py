"""How often intervals cover the truth after ``choose_half_width``, and its slopes against peers'.

It also counts the silent misses on data that are hard for local fits. It needs statsmodels,
and draws the picture of the motorcycle data in the docs.
"""

import itertools
import time
import warnings

import numpy as np
from scipy.signal import savgol_coeffs, savgol_filter
from statsmodels.nonparametric.kernel_regression import KernelReg

import taylor_numpyro as tn
from tests import pitfalls
from tests.curves import CURVES, covered, simulated, slope_of
from tests.examples import reference_data

N_BASELINES, N_SETS = 40, 20
SETTINGS = list(itertools.product([200, 1000], [0.05, 0.2]))  # rows, and noise over amplitude


def coverage():
    print(
        "| Order | Rows | Noise | Value | Slope | Worst curve: value | slope |\n" + "|---" * 7 + "|"
    )
    seeds = itertools.count(1000)
    for order, (n_rows, noise) in itertools.product([3, 2], SETTINGS):
        shares = np.mean(
            [
                [
                    covered(
                        curve, simulated(curve, n_rows, noise, next(seeds)), order, N_BASELINES
                    )[:2]
                    for _ in range(N_SETS)
                ]
                for curve in CURVES.values()
            ],
            axis=1,
        )
        cells = (f"{share:.1%}" for share in [*shares.mean(axis=0), *shares.min(axis=0)])
        print(f"| {order} | {n_rows:,} | {noise} |", " | ".join(cells), "|", flush=True)


def ours(curve, data, x):
    return covered(curve, data, 3, N_BASELINES)[3]


def kernel(curve, data, x):
    """Local linear, with its bandwidth by cross-validation."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return KernelReg(data["y"], data["x"], "c", "ll", "cv_ls").fit(x)[1][:, 0]


def savgol_slopes(data, x, length):
    slopes = savgol_filter(data["y"], length, 3, deriv=1, delta=data["x"][1] - data["x"][0])
    return np.interp(x, data["x"], slopes)


def lengths(data):
    return np.unique(np.geomspace(3, len(data["y"]) / 2 - 1, 30).astype(int)) * 2 + 1


def savgol(curve, data, x):
    """Cubic, with its length by leave-one-out cross-validation."""

    def score(length):
        residuals = data["y"] - savgol_filter(data["y"], length, 3)
        return np.mean(residuals**2) / (1 - savgol_coeffs(length, 3)[length // 2]) ** 2

    return savgol_slopes(data, x, min(lengths(data), key=score))


def savgol_oracle(curve, data, x):
    """The length that is best against the true slopes, which no user could know."""
    found = [savgol_slopes(data, x, length) for length in lengths(data)]
    return min(found, key=lambda slopes: np.sum((slopes - slope_of(curve, x)) ** 2))


def errors():
    """Root mean square errors over the slope's own, on the even spacing that SciPy needs."""
    methods, x = (ours, kernel, savgol, savgol_oracle), np.linspace(0, 1, N_BASELINES)
    print(
        "\n| Rows | Noise |",
        " | ".join(each.__name__ for each in methods),
        "|\n" + "|---" * 6 + "|",
    )
    for n_rows, noise in SETTINGS:
        cells = []
        for method in methods:
            found, start = [], time.perf_counter()
            for seed, curve in enumerate([*CURVES.values()] * 2):
                true = slope_of(curve, x)
                slopes = method(curve, simulated(curve, n_rows, noise, seed, even=True), x)
                squares = (slopes - true) ** 2 / np.mean(true**2)
                found.append(np.sqrt([squares[4:-4].mean(), squares.mean()]))
            inner, whole = np.exp(np.log(found).mean(axis=0))
            cells.append(
                f"{inner:.2f}, {whole:.2f} ({(time.perf_counter() - start) / len(found):.2g})"
            )
        print(f"| {n_rows:,} | {noise} |", " | ".join(cells), "|", flush=True)


def hard_cases():
    """A miss is silent if its baseline has no flag."""
    print("\n| Case | Flagged | Blank | Silent misses: value | slope |\n" + "|---" * 5 + "|")
    middle, tens, of = np.linspace(0.3, 0.7, 9), np.linspace(0, 10, 21), pitfalls.model_of
    steep = pitfalls.steep, pitfalls.logistic, middle
    whole = pitfalls.whole_numbers, pitfalls.slow_wave, tens
    cases = {
        "Steep, `from_range`": (of(0.5, 0.5, 3), *steep),
        "Steep, the same numbers stated": (of(0.5, 0.5, 3, pitfalls.STATED), *steep),
        "A gap": (of(5, 1, 3), pitfalls.gapped, pitfalls.fast_wave, tens),
        "Whole numbers, order 2": (of(5, 1, 2), *whole),
        "Whole numbers, order 3": (of(5, 1, 3), *whole),
    }
    for name, (model, make, curve, x) in cases.items():
        sets = [data for data in map(make, range(1000, 1100)) if not pitfalls.refused(data, model)]
        found = pitfalls.outcomes(model, sets, x, curve)
        shares = found.flagged, found.blank, *(found[:2] & ~found.flagged)
        print(f"| {name} |", " | ".join(f"{each.mean():.0%}" for each in shares), "|", flush=True)


def correlated_noise():
    """The share of data sets, each of 200 rows, that ``choose_half_width`` refuses."""
    print("\n| About | Independent | AR(0.5) | AR(0.8) |\n" + "|---" * 4 + "|")
    kinds = {
        "A flat line": [np.zeros_like],
        "The seven curves": list(CURVES.values()),
        "Steps, spikes, kinks and fast waves": list(pitfalls.SHARP.values()),
    }
    seeds = itertools.count(1000)
    for name, curves in kinds.items():
        shares = [
            np.mean([pitfalls.refused(pitfalls.series(next(seeds), rho, each)) for each in many])
            for rho, many in itertools.product([0, 0.5, 0.8], [curves * (840 // len(curves))])
        ]
        print(f"| {name} |", " | ".join(f"{share:.1%}" for share in shares), "|", flush=True)


def motorcycle():
    frame = reference_data("mcycle")[0]
    prior = tn.ContainmentPrior(intercept=(-200, 200), delta_f=400, sigma=80)
    model = tn.TaylorRegression("accel", {"times": tn.Covariate(30, 5)}, 3, prior)
    grid = tn.baseline_grid(model, frame, 120)
    widths = tn.choose_half_width(model, frame, baselines=grid)
    batch = tn.fit_baselines(model, frame, baselines=grid, half_width=widths)
    tn.plot_baselines(batch)[0].figure.savefig("docs/mcycle.png", dpi=80)


if __name__ == "__main__":
    coverage()
    hard_cases()
    correlated_noise()
    errors()
    motorcycle()
