"""The verdicts of a check, as text and as a notebook table."""

import textwrap
from collections.abc import Iterator, Mapping
from html import escape
from typing import Literal, NamedTuple

import numpy as np

NAMES = ("convergence", "order", "tails", "scatter", "independence", "prior")
# Mending an earlier one can change or end the later ones.
_PRIORITY = ("convergence", "order", "prior", "scatter", "tails", "independence")
_WIDTH = 100


class Verdict(NamedTuple):
    """One check's outcome, with its evidence and, if it failed, the next step."""

    status: Literal["pass", "fail", "skipped"]
    message: str


class Report(Mapping[str, Verdict]):
    """The verdicts of ``check``, by name."""

    def __init__(self, verdicts: Mapping[str, Verdict], subject: str) -> None:
        self._verdicts, self._subject = {name: verdicts[name] for name in NAMES}, subject

    def __getitem__(self, name: str) -> Verdict:
        return self._verdicts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._verdicts)

    def __len__(self) -> int:
        return len(self._verdicts)

    @property
    def failed(self) -> list[str]:
        """The checks that failed, in the order to fix them."""
        return [name for name in _PRIORITY if self[name].status == "fail"]

    @property
    def ok(self) -> bool:
        """Whether no check failed."""
        return not self.failed

    def __bool__(self) -> bool:
        return self.ok

    def _headline(self) -> str:
        skipped = sum(verdict.status == "skipped" for verdict in self.values())
        outcome = f"no check failed, but {skipped} could not be made" if skipped else "all pass"
        if self.failed:
            outcome = f"fix {self.failed[0]} first, then check again"
        return f"Checks on {self._subject}: {outcome}."

    def _cells(self) -> Iterator[tuple[str, str, str]]:
        for name, (status, message) in self.items():
            yield name, status.replace("fail", "FAIL"), message

    def __repr__(self) -> str:
        lines = [self._headline()]
        for name, status, message in self._cells():
            label = f"{name:<14}{status:<9}"
            indents = {"initial_indent": label, "subsequent_indent": " " * len(label)}
            lines.append(textwrap.fill(message, _WIDTH, break_on_hyphens=False, **indents))  # type: ignore[arg-type]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        left = 'style="text-align: left; vertical-align: top"'
        rows = "".join(
            f"<tr><th {left}>{name}</th><td {left}>{status.replace('FAIL', '<b>FAIL</b>')}</td>"
            f"<td {left}>{escape(message)}</td></tr>"
            for name, status, message in self._cells()
        )
        # The classes keep notebooks from reading a name with `$` as mathematics.
        caption = f"<caption {left}>{escape(self._headline())}</caption>"
        return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{rows}</table>'


def chance(p: float) -> str:
    """A p-value in a message."""
    return "p<1e-9" if p < 1e-9 else f"p={p:.1g}" if p < 0.1 else f"p={p:.2g}"


def chance_among(reached: np.ndarray) -> tuple[float, str]:
    """The share of simulated statistics that have reached the observed one; also in words."""
    p = float(reached.mean())
    return p, chance(p) if p else f"p<{1 / len(reached):g}"


def deferred(verdict: Verdict, cause: str) -> Verdict:
    """Withdraw a failure that another fault could have caused."""
    reason = f"It would fail, but the failed {cause} check could be the cause. Fix that first."
    return Verdict("skipped", reason) if verdict.status == "fail" else verdict
