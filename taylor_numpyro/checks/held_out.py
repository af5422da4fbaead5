"""Whether a fit predicts held-out rows. Tests of their own residuals cannot see a shift."""

import numpy as np

from ..diagnostics.order import model_basis, scaled
from ..linear.working import SOFTENING
from ..prediction.scope import scope_of
from .replicates import Replicates
from .report import Verdict, chance_among, deferred
from .rows import Rows

_MAX_ROWS = 2000
_ALARM = 0.007
_CLIP = 6.0  # in predictive sds
_LEAST_RATIO = 1.15


def held_out_verdicts(rows: Rows, verdicts: dict[str, Verdict]) -> dict[str, Verdict]:
    """The verdicts on order and scatter, after setting the rows against their predictions."""
    replicates = Replicates(rows.at_most(_MAX_ROWS), seed=0)
    assert replicates.observed is not None
    residuals = np.vstack([replicates.observed, replicates.simulated])
    unit = np.median(np.abs(replicates.simulated), axis=0) / 0.6745  # each row's predictive sd
    if discrete := rows.fit.model.family.discrete:
        unit = np.sqrt(replicates.simulated.var(axis=0) + SOFTENING)
    misses, dx = np.clip(residuals / unit, -_CLIP, _CLIP), replicates.rows.table.dx()
    levels = replicates.rows.table.other_columns()

    def test(among: np.ndarray | slice) -> tuple[float, str]:
        terms = rows.fit.model.terms
        basis = model_basis(scaled(dx[:, among], terms), terms, levels[:, among])
        parts = misses[:, among] @ basis.T
        return _rank(np.sum(parts**2 / (parts[1:].var(axis=0) + 1e-12), axis=1))

    (p, text), order = test(slice(None)), verdicts["order"]
    if p < _ALARM:
        step = "they differ from the fitted rows in some way that the model leaves out"
        inside = scope_of(rows.fit, replicates.rows.table)[0]
        if not inside.any() or test(inside)[0] >= _ALARM:
            in_scope, beyond = scope_of(rows.fit, rows.table)
            step = (
                f"{np.count_nonzero(~in_scope):,} of them lie outside the neighborhood of "
                f"{beyond}, so fit a model near them"
            )
        shift, far = np.mean(replicates.observed), np.mean(np.abs(misses) > 2, axis=1)
        message = (
            f"The fit misses the held-out rows ({text}): {step}. They lie {abs(shift):.3g} "
            f"{'above' if shift > 0 else 'below'} it on average, and {far[0]:.0%} are over two "
            f"predictive sds away, where {far[1:].mean():.0%} is usual."
        )
        return {
            "order": Verdict(
                "fail", f"{message} {order.message}" if order.status == "fail" else message
            )
        }
    if order.status != "fail":
        own = f" {order.message}" if order.status == "pass" else ""
        order = Verdict("pass", f"The fit predicts the held-out rows ({text}).{own}")

    if discrete:  # Their dispersion has its own test.
        return {"order": order}
    sizes = np.median(np.abs(residuals / unit), axis=1)
    (p, text), ratio = _rank(sizes), sizes[0] / np.median(sizes[1:])
    if p >= _ALARM or ratio < _LEAST_RATIO or verdicts["scatter"].status == "fail":
        return {"order": order}
    scatter = Verdict(
        "fail",
        f"The held-out rows scatter {ratio:.2g} times as much as predicted ({text}): find what "
        "differs between them and the fitted rows, and fit each kind alone.",
    )
    return {
        "order": order,
        "scatter": deferred(scatter, "order") if order.status == "fail" else scatter,
    }


def _rank(statistics: np.ndarray) -> tuple[float, str]:
    """The first statistic is the observed one."""
    return chance_among(statistics[1:] >= statistics[0])
