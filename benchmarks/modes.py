"""Default fits against quadrature, on data that were built to have several modes."""

import argparse

import numpy as np

import taylor_numpyro as tn
from tests.examples import fit_and_warnings
from tests.multimodal import BUILDERS, largest_miss, provoking

MISS = 5.0  # Monte Carlo errors: the largest of 10,000 honest comparisons is about 4
WEIGHTY = 0.07  # a mode that a warning must name, as its threshold is 5% of the draws


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=50, help="data sets of each kind")
    parser.add_argument("--first", type=int, default=1000, help="the first one's seed")
    parser.add_argument("--sampler", default="nuts")
    parser.add_argument("--kinds", nargs="*", default=list(BUILDERS), choices=list(BUILDERS))
    options = parser.parse_args()
    print("| Data | Sets | With a second mode | Warned | Misses | Largest error | Not converged |")
    print("|---" * 7 + "|")
    for name in options.kinds:
        rows = []
        for seed in range(options.first, options.first + options.count):
            case, exact = provoking(name, seed)
            settings = {"sampler": options.sampler, "progress": False}
            idata, said = fit_and_warnings(case.model, case.data, **settings)
            warned = [kind in said for kind in (tn.MultimodalWarning, tn.ConvergenceWarning)]
            rows.append((largest_miss(case, exact, idata), exact.minor_mass > WEIGHTY, *warned))
        errors, several, warned, unconverged = np.transpose(rows)
        counts = len(rows), several.sum(), several @ warned, np.sum(errors > MISS)
        cells = " | ".join(f"{count:.0f}" for count in counts)
        print(f"| {name} | {cells} | {errors.max():.1f} | {unconverged.sum():.0f} |", flush=True)


if __name__ == "__main__":
    main()
