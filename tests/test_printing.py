"""Windows writes a redirected stream in code page 1252, which has few mathematical symbols."""

import io

import numpy as np

import taylor_numpyro as tn
from tests.batches import WINDOWS, wave, wave_model
from tests.examples import fit_and_warnings, line_model


def test_everything_prints_to_a_windows_stream():
    x = np.linspace(0, 9, 200)
    noise = np.random.default_rng(0).standard_t(2, 200)
    model = line_model(3, sigma=0.1)
    idata, said = fit_and_warnings(model, {"x": x, "y": (x - 4.5) ** 4 + noise}, sampler="exact")
    tails = fit_and_warnings(model, {"x": x, "y": noise}, sampler="exact")[0]
    batch = tn.fit_baselines(wave_model(), wave(), **WINDOWS, sampler="exact")
    best = tn.best_setting(idata)
    shown = [model, *said.values(), *map(tn.check, (idata, tails, batch))]
    shown += [tn.summary(idata), tn.summary(best), best.attrs, tn.Optimizer(model, goal="maximum")]

    stream = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    print(*shown, file=stream, flush=True)
    text = stream.buffer.getvalue().decode("cp1252")
    assert "x^4 is missing" in text
    assert "The tails are heavier" in text
    assert "`sigma`" in text
