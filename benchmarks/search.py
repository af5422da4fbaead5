"""The regret of ``minimize`` against Py-BOBYQA, CMA-ES and a Gaussian-process optimizer.

It needs Py-BOBYQA, cma and scikit-optimize.
"""

import argparse
import contextlib
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

import taylor_numpyro as tn
from tests.objectives import TUNED, UNSEEN

OBJECTIVES, BUDGETS = TUNED | UNSEEN, (100, 300)
WIDENINGS = (1, 4)  # of the first step. Each peer is credited with its better one.


def ours(objective, seed, budget, widening):
    found = tn.minimize(objective.on_dicts(seed), objective.model(), budget=budget, seed=seed)
    return list(found.x.values())


def bobyqa(objective, seed, budget, widening):
    import pybobyqa

    np.random.seed(seed)  # noqa: NPY002
    start, step = np.array(objective.start, float), widening * objective.step
    options = {"rhobeg": step, "maxfun": budget, "objfun_has_noise": True, "do_logging": False}
    return pybobyqa.solve(objective.noisy(seed), start, **options).x


def cma_es(objective, seed, budget, widening):
    """It recommends the mean of its search distribution, as its manual advises under noise."""
    import cma

    noisy, options = objective.noisy(seed), {"seed": seed + 1, "verbose": -9}
    search = cma.CMAEvolutionStrategy(objective.start, widening * objective.step, options)
    while search.countevals + search.popsize <= budget:
        points = search.ask()
        search.tell(points, list(map(noisy, points)))
    return search.result.xfavorite


def gaussian_process(objective, seed, budget, widening):
    """It needs a box, so it is told one about the start and the true minimum. We are not."""
    import skopt

    ends, margin = np.array([objective.start, objective.minimum], float), 4 * objective.step
    box = list(zip(ends.min(axis=0) - margin, ends.max(axis=0) + margin, strict=True))
    options = {"n_points": 2000, "n_restarts_optimizer": 2, "acq_func": "EI"}
    found = skopt.gp_minimize(
        objective.noisy(seed), box, n_calls=budget, random_state=seed, **options
    )
    return skopt.expected_minimum(found, n_random_starts=5, random_state=seed)[0]


def regret(job):
    method, name, *arguments = job
    with warnings.catch_warnings(), threadpool_limits(1), contextlib.redirect_stdout(None):
        warnings.simplefilter("ignore")
        return OBJECTIVES[name].regret(method(OBJECTIVES[name], *arguments))


def round_seconds(objective, n_runs):
    search = tn.minimize(objective.on_dicts(0), objective.model(), budget=n_runs)
    noisy, seconds = objective.noisy(1), []
    for _ in range(5):
        start = time.perf_counter()
        runs = search.ask(10)
        search.tell(runs.assign(y=list(map(noisy, runs.to_numpy()))))
        seconds.append(time.perf_counter() - start)
    return np.median(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=11)
    parser.add_argument("--gp-seeds", type=int, default=3, help="each takes most of a minute")
    options = parser.parse_args()
    print(
        "| Objective | Covariates | Runs | Ours | Py-BOBYQA | CMA-ES | Ratio | GP |\n"
        + "|---" * 8
        + "|"
    )
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:

        def median(method, name, budget, n_seeds, widening=1):
            jobs = [(method, name, 1000 + seed, budget, widening) for seed in range(n_seeds)]
            return np.median(list(pool.map(regret, jobs)))

        for name, objective in OBJECTIVES.items():
            for budget in BUDGETS:
                own = median(ours, name, budget, options.seeds)
                peers = [
                    min(median(m, name, budget, options.seeds, w) for w in WIDENINGS)
                    for m in (bobyqa, cma_es)
                ]
                asked = budget == BUDGETS[0] and options.gp_seeds
                gp = (
                    f"{median(gaussian_process, name, budget, options.gp_seeds):.2g}"
                    if asked
                    else ""
                )
                print(
                    f"| {name}{' *' * (name in UNSEEN)} | {len(objective.start)} | {budget} "
                    f"| {own:.2g} | {peers[0]:.2g} | {peers[1]:.2g} "
                    f"| {min(peers) / own:.3g} | {gp} |",
                    flush=True,
                )
    print("\n| Covariates | Seconds a round of 10, after 100 runs | after 300 |\n|---|---|---|")
    for objective in {len(each.start): each for each in OBJECTIVES.values()}.values():
        cells = (f"{round_seconds(objective, budget):.3f}" for budget in BUDGETS)
        print(f"| {len(objective.start)} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
