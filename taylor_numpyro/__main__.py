"""``python -m taylor_numpyro``: fit the ice cream example, check it, and save the sheet."""

import argparse
import itertools
import sys
from pathlib import Path

import taylor_numpyro as tn


def ice_cream_model() -> tn.TaylorRegression:
    """What a shop's owner could say about daily sales before seeing any data."""
    return tn.TaylorRegression(
        response="sales",
        covariates={
            "temperature": tn.Covariate(baseline=75, delta_x=5),
            "price": tn.Covariate(baseline=275, delta_x=50),
            "bookings": tn.Covariate(baseline=1000, delta_x=250),
        },
        order=2,
        prior=tn.ContainmentPrior(intercept=(2000, 4000), delta_f=1000, sigma=1300),
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m taylor_numpyro", description="Fit an example.")
    parser.add_argument("sheet", nargs="?", type=Path, help="the picture to save, or overwrite")
    sheet = parser.parse_args().sheet
    model, data = ice_cream_model(), tn.datasets.ice_cream()
    print(model, end="\n\n")
    idata = tn.fit(model, data, seed=1)
    table = tn.summary(idata)
    truth = tn.expand(data.truth, data.baseline, model.order)
    table["truth"] = [*truth.coefficients.tolist(), data.sigma]
    print(f"Posterior from {len(data['sales'])} simulated days:\n{table}\n")

    day = {"temperature": 82, "price": 290, "bookings": 1400}
    low, middle, high = tn.predict(idata, day, quantiles=[0.05, 0.5, 0.95])["y"].values[:, 0]
    print(f"Sales at {day}: {middle:.0f} (90%: {low:.0f} to {high:.0f})\n")

    print(tn.check(idata), end="\n\n")
    numbered = (Path(f"retrodictive{f'-{n}' * (n > 1)}.png") for n in itertools.count(1))
    sheet = sheet or next(path for path in numbered if not path.exists())
    tn.plot_retrodictive(idata)[0, 0].figure.savefig(sheet)
    print(f"Saved the retrodictive checks as {sheet}")


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    main()
