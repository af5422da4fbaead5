"""Fitting many windows: a plan, then chunks that fit memory, then one warning."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import os
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

from .. import arguments
from ..data.table import Table, at_reference
from ..data.windows import Windows
from ..diagnostics.sensitivity import moved_by_wider_bounds
from ..diagnostics.support import Support
from ..errors import BatchWarning
from ..fitting.options import require_draw_memory, sampler_for
from ..fitting.units import StandardUnits, in_user_units, table_checksum
from ..fitting.warnings import flags
from ..results.batch import STATISTICS, Batch, build_batch, summarize
from ..results.container import Result
from ..results.flags import FLAGS, FLAGS_MEAN
from ..results.migration import FORMAT_VERSION
from ..runtime import map_threads, numerics, progress_bar, random_stream, require_memory
from ..sampling import hosts
from ..sampling.chains import STAT_TYPES
from ..sampling.problem import Draws, Settings
from .checkpoint import Checkpoint
from .chunking import plan_chunks
from .coarse import too_coarse

SAVED_SETTINGS = ("chains", "draws", "warmup", "sampler")
_NEAR_ENOUGH = 0.25  # of the range of the rows, for a baseline outside it
THIN_SPARE = 3  # With fewer rows than this beyond its terms, a window hardly sees its noise.


def fit_windows(
    windows: Windows,
    rows: Any,
    labels: pd.Index,
    options: dict[str, Any],
    settings: Settings,
    summaries_only: bool,
    all_hosts: bool,
    checkpoint: str | os.PathLike[str] | None,
) -> Result:
    """Fit each window. ``options`` has the seed, and warnings go to the public caller."""
    arguments.choice("summaries_only", summaries_only, (False, True))
    require_draw_memory(windows.table.model, settings)
    options = options | {name: getattr(settings, name) for name in SAVED_SETTINGS}
    options["n_rows"] = len(windows.table)
    batch = _blank(windows, rows, labels, options, settings, summaries_only)
    shared = all_hosts and jax.process_count() > 1
    with numerics():
        _plan(batch, settings.progress)
        fits, job = np.flatnonzero(batch.flagged("unfinished")), _digest(batch)
        own = hosts.own_share(fits, job) if shared else fits
        folder = None if checkpoint is None else Checkpoint(checkpoint, batch, job)
        try:
            errors = _fit_all(batch, own[batch.flagged("unfinished")[own]], settings, folder)
        except BaseException as error:
            _hand_over(batch, error)
            raise
        if shared:
            hosts.exchange(fits, batch.arrays.values())
    if errors and not batch.estimated.any():
        raise errors[0]
    _blot_out(batch)
    if batch.facts["flags"].any():
        warnings.warn(_warning(batch, errors), stacklevel=3)
    return build_batch(batch)


def _hand_over(batch: Batch, error: Any) -> None:
    """Put the finished fits on the exception that stopped a batch, be it Ctrl-C or an error."""
    if count := batch.estimated.sum():
        _blot_out(batch)
        error.batch = build_batch(batch)
        error.add_note(
            f"{count:,} of {len(batch):,} fits were finished. They are this exception's `batch`: "
            "in a notebook or at a prompt, run `import sys; batch = sys.last_value.batch` next."
        )


def _blank(
    windows: Windows,
    rows: Any,
    labels: pd.Index,
    options: dict[str, Any],
    settings: Settings,
    summaries_only: bool,
) -> Batch:
    """A batch with room for everything."""
    count, n_parameters = len(windows), windows.table.model.parameters.size
    samples = (settings.chains, settings.draws)
    types = {} if summaries_only or settings.sampler == "exact" else STAT_TYPES
    each = len(STATISTICS) if summaries_only else samples[0] * samples[1]
    require_memory(
        count * (each * (n_parameters + 5 * bool(types)) + 50),
        f"The {'summaries' if summaries_only else 'draws'} of {count:,} fits",
        "fit fewer at once" if summaries_only else "pass summaries_only=True, or ask for fewer",
    )
    facts = {
        "n_obs": np.zeros(count, int),
        "neighborhood": windows.edges.copy(),
        "key": np.zeros((count, 2), int),
        "flags": np.zeros((count, len(FLAGS)), bool),
        "exact": np.zeros(count, bool),
        "importance": np.zeros(count, bool),
        "r_hat": np.full(count, np.nan),
        "ess": np.full(count, np.nan),
    }
    values = [] if summaries_only else [np.empty((count, n_parameters, *samples))]
    stats = {name: np.empty((count, *samples), dtype) for name, dtype in types.items()}
    summaries = np.empty((count, n_parameters, len(STATISTICS))) if summaries_only else None
    return Batch(windows, rows, labels, options, facts, values, stats, summaries)


def _plan(batch: Batch, progress: bool | None) -> None:
    """Count each window's rows, and give it its neighborhood and its key.

    The key is the one that ``fit`` makes from those rows. Windows whose rows have one checksum
    are numbered, so that they too draw independently.
    """
    facts, windows, seen = batch.facts, batch.windows, Counter[int]()
    supported = np.zeros(len(batch), bool)
    with progress_bar(progress, "Finding windows", len(batch), "fit") as bar:
        for fit in range(len(batch)):
            if len(rows := windows.rows(fit)):
                table = windows.table_of(fit, rows)
                supported[fit] = windows.supports(fit, windows.centers[[fit]], rows)[0]
                digest = table_checksum(table)
                facts["n_obs"][fit], facts["key"][fit] = len(table), (digest, seen[digest])
                seen[digest] += 1
                for index in windows.unbounded:
                    facts["neighborhood"][fit, index] = table.extent(index)
            bar.update()
    n_obs = facts["n_obs"]
    if not n_obs.any():
        raise ValueError(
            "Every window is empty; check the units of `baselines` and `half_width`, which is in "
            "transformed units under a transform."
        )
    if not supported.any():
        raise ValueError(
            "Every baseline lies in a gap or past the rows of its window, so none has an estimate. "
            "Move `baselines` among the rows or, to extrapolate on purpose, leave out `half_width`."
        )
    raised = {
        "empty": n_obs == 0,
        "unsupported": (n_obs > 0) & ~supported,
        "unfinished": supported,
        "too coarse": too_coarse(
            windows.table,
            windows.nearness,
            windows.centers,
            windows.half_width,
            np.flatnonzero(supported),
        ),
        "thin": supported & (n_obs < batch.model.n_coefficients + THIN_SPARE),
        "out of scope": _out_of_scope(batch),
    }
    for name, which in raised.items():
        facts["flags"][:, FLAGS.index(name)] = which


def _out_of_scope(batch: Batch) -> np.ndarray:
    """Which baselines lie well beyond their rows' ranges or, with no window, in a hole within."""
    windows, (low, high) = batch.windows, np.moveaxis(batch.facts["neighborhood"], -1, 0)
    beyond = np.maximum(low - windows.at, windows.at - high)
    far = (beyond > _NEAR_ENOUGH * (high - low)).any(axis=1)
    if batch.dim == "baseline" and np.isinf(windows.half_width[0]).all():
        baselines = at_reference(batch.model, windows.at.T)
        for limit in Support(windows.table, windows.unbounded).limits:
            far |= (beyond <= 0).all(axis=1) & ~limit.holds(baselines)
    return far


def _digest(batch: Batch) -> str:
    """A name for the job. It changes with anything that the fits, or their layout, depend on."""
    windows, layout = batch.windows, [FORMAT_VERSION, FLAGS, batch.summaries is None]
    text = batch.model.to_json() + json.dumps([batch.options, layout])
    digest = hashlib.blake2b(text.encode(), digest_size=8)
    for array in (batch.facts["key"], windows.at, windows.half_width, windows.intercept):
        digest.update(np.ascontiguousarray(array))
    digest.update(batch.facts["flags"])  # Rows beyond a window can raise one.
    return digest.hexdigest()


def _fit_all(
    batch: Batch, fits: np.ndarray, settings: Settings, checkpoint: Checkpoint | None
) -> list[Exception]:
    """Fill in these fits, and return the errors of those that failed."""
    quiet, errors = dataclasses.replace(settings, progress=False), list[Exception]()
    writing, stopped = threading.Lock(), threading.Event()

    def store(some: np.ndarray, found: dict[str, Any]) -> None:
        with writing:
            if not stopped.is_set():  # A thread can outlast Ctrl-C.
                _store(batch, some, found)

    def receive(some: np.ndarray, units: Sequence[StandardUnits], draws: Draws) -> None:
        store(some, _outcome(batch, units, draws))

    def fit_chunk(chunk: np.ndarray) -> int:
        tables = [batch.windows.table_of(fit) for fit in chunk]
        try:
            draw(batch, chunk, tables, quiet, receive)
        except (ValueError, ArithmeticError) as error:
            if len(chunk) > 1:  # Halve it until the culprit is alone.
                return sum(map(fit_chunk, np.array_split(chunk, 2)))
            errors.append(error)
            store(chunk, {"failed": True})
        return len(chunk)

    in_turn, side_by_side = plan_chunks(batch, fits, settings)
    threaded = contextlib.closing(map_threads(fit_chunk, side_by_side))
    try:
        with (
            threaded as counts,
            progress_bar(settings.progress, "Fitting", len(fits), "fit") as bar,
        ):
            for count in itertools.chain(map(fit_chunk, in_turn), counts):
                bar.update(count)
                if checkpoint and checkpoint.due:
                    checkpoint.save()
    finally:
        with writing:
            stopped.set()
        if checkpoint:
            checkpoint.save()
    return errors


def draw(
    batch: Batch,
    fits: np.ndarray,
    tables: Sequence[Table],
    settings: Settings,
    receive: Callable[[np.ndarray, Sequence[StandardUnits], Draws], object],
) -> None:
    """Sample some fits as ``fit`` would, and hand each lot of draws on with its fits and units."""
    units, seed = list(map(StandardUnits, tables)), batch.options["seed"]
    keys = batch.facts["key"][fits].tolist()
    # The first window with some rows has the stream of `fit`, whose key is their checksum alone.
    rngs = [random_stream(seed, *(key if key[1] else key[:1])) for key in keys]
    sampler_for(batch.model)(
        [each.problem for each in units],
        rngs,
        settings,
        lambda draws: receive(fits[draws.fits], units[draws.fits], draws),
    )


def _outcome(batch: Batch, units: Sequence[StandardUnits], draws: Draws) -> dict[str, Any]:
    """What a batch keeps of some fits' draws, by the name of its flag or its array."""
    found = flags(batch.model, [each.problem for each in units], draws)
    moves = moved_by_wider_bounds(draws.reduction, [each.table for each in units])
    found["prior sensitive"] = moves.any(axis=1)
    found["failed"] = ~np.isfinite(draws.values.sum(axis=(1, 2, 3)))
    found |= {name: draws.samplers == name for name in ("exact", "importance")}
    if draws.stats:
        lost = ~np.isfinite(draws.stats["energy"].sum(axis=(1, 2)))
        found["failed"] |= lost & (draws.samplers == "nuts")
        found |= {name: draws.stats[name] for name in batch.stats}
    if batch.options["sampler"] != "exact":
        found["r_hat"] = draws.convergence.r_hat.max(axis=1)
        found["ess"] = draws.convergence.ess.min(axis=1)
    values = in_user_units(draws.values, units, out=draws.values)
    return found | {"estimates": values if batch.summaries is None else summarize(values)}


def _store(batch: Batch, fits: np.ndarray, found: dict[str, Any]) -> None:
    """The fits count as finished only once all else is written."""
    arrays = batch.arrays
    for name, value in (found | {"unfinished": False}).items():
        if name in FLAGS:
            arrays["flags"][fits, FLAGS.index(name)] = value
        else:
            arrays[name][fits] = value


def _blot_out(batch: Batch) -> None:
    """Leave no number that could pass for an estimate, or for a statistic of NUTS."""
    batch.arrays["estimates"][~batch.estimated] = np.nan
    no_chains = ~batch.estimated | (batch.samplers != "nuts")
    for stored in batch.stats.values():
        stored[no_chains] = np.nan if stored.dtype == float else 0


def _warning(batch: Batch, errors: list[Exception]) -> BatchWarning:
    kinds = [
        f"{len(labels):,} {name} ({arguments.listing(map(repr, labels), 3)}): {FLAGS_MEAN[name]}."
        for name in FLAGS
        if (labels := batch.labels[batch.flagged(name)].tolist())
    ]
    cause = f" One failed with: {errors[0]}" if errors else ""
    return BatchWarning(
        f"{batch.facts['flags'].any(axis=1).sum():,} of {len(batch):,} {batch.dim}s are flagged, "
        f"and `check` lists them. {' '.join(kinds)}{cause}"
    )
