"""Lockstep NUTS, which GPUs run: on one CPU, on several, on two hosts, and on any GPU."""

import socket

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taylor_numpyro as tn
from taylor_numpyro.batch import chunking
from taylor_numpyro.sampling import devices, retries
from tests.batches import WINDOWS, draws_of, flags_of, quietly, subset, wave, wave_model
from tests.processes import finish, started
from tests.references import largest_error, normal_quadrature

NO_GPU = pytest.mark.skipif(jax.default_backend() != "gpu", reason="JAX finds no GPU")
LOCKSTEP = pytest.mark.parametrize(
    "device", [pytest.param(jax.devices("cpu")[:1], id="cpu"), pytest.param("gpu", marks=NO_GPU)]
)


def assert_same_start(found, expected):
    """Rounding differs between devices and grows along a chain, so compare the first draws."""
    assert_allclose(draws_of(found)[:, :10], draws_of(expected)[:, :10], rtol=1e-5, atol=1e-7)


@LOCKSTEP
def test_normal_fits_follow_the_threaded_chains_and_match_quadrature(device):
    batch = tn.fit_baselines(wave_model(), wave(), **WINDOWS, device=device)
    assert_same_start(batch, tn.fit_baselines(wave_model(), wave(), **WINDOWS, device="cpu"))
    assert not batch.constant_data["exact"].any()
    reference = normal_quadrature(wave_model(), subset(wave(), np.abs(wave()["x"] - 5) <= 0.8))
    assert largest_error(tn.select(batch, 2), reference) < 4.5


@LOCKSTEP
def test_student_t_fits_rerun_alone_and_follow_the_threaded_chains(device, monkeypatch):
    monkeypatch.setattr(retries, "STEP_SIZES", (9, 9, 0.3))
    data, places = wave(400), {"x": np.linspace(1, 9, 6)}
    options = {"baselines": places, "half_width": {"x": [0.3, 0.12] * 3}, "warmup": 0, "draws": 300}
    found, expected = (
        quietly(tn.fit_baselines, wave_model("student_t"), data, **options, device=each)
        for each in (device, "cpu")
    )
    counts = found.constant_data["n_obs"]
    assert counts.min() < 15 <= counts.max() <= 32  # One shape, but two first rungs.
    assert_same_start(found, expected)


@LOCKSTEP
def test_chunks_and_blocks_leave_the_draws_alone(device, monkeypatch):
    def run():
        windows = {"baselines": {"x": np.linspace(1, 9, 10)}, "half_width": {"x": 1}}
        return tn.fit_baselines(wave_model(), wave(), **windows, draws=1100, device=device)

    whole, sizes, start = run(), [], devices.Lockstep.__init__

    def counting(engine, targets, *arguments):
        sizes.append(len(targets))
        start(engine, targets, *arguments)

    monkeypatch.setattr(devices.Lockstep, "__init__", counting)
    monkeypatch.setattr(chunking, "_memory", lambda *_: 3e6)
    monkeypatch.setattr(devices, "_LOCKSTEP_LEAPFROGS", 20)
    assert_allclose(draws_of(run()), draws_of(whole), rtol=1e-5, atol=1e-7)
    assert sum(sizes) == 10 > max(sizes)


@LOCKSTEP
def test_one_fit_runs_there_too(device):
    assert_same_start(tn.fit(wave_model(), wave(), device=device), tn.fit(wave_model(), wave()))


@NO_GPU
def test_a_batch_takes_the_gpu_by_default(monkeypatch):
    monkeypatch.delattr(devices.Threaded, "block")
    assert not any(flags_of(tn.fit_baselines(wave_model(), wave(), **WINDOWS)))


def test_a_batch_is_sharded_over_three_devices(tmp_path):
    code = """
import sys, jax, taylor_numpyro as tn
from taylor_numpyro.sampling.devices import Lockstep
from tests.batches import *
block, holders = Lockstep.block, set()
def watched(engine, *arguments):
    holders.update((shard.device, shard.index[0].start) for shard in engine.data.addressable_shards)
    return block(engine, *arguments)
Lockstep.block = watched
tn.save(tn.fit_baselines(wave_model(), wave(), **WINDOWS, device=jax.devices()), sys.argv[1])
assert len({device for device, _ in holders}) == len({start for _, start in holders}) == 3
"""
    finish(started(code, 3, tmp_path / "batch.nc"))
    expected = tn.fit_baselines(wave_model(), wave(), **WINDOWS, device="cpu")
    assert_same_start(tn.load(tmp_path / "batch.nc"), expected)


def test_two_hosts_share_a_batch_and_both_get_it_whole(tmp_path):
    code = """
import sys, jax, pytest
port, rank, folder = sys.argv[1:]
jax.config.update("jax_cpu_collectives_implementation", "gloo")
address = f"127.0.0.1:{port}"
jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address)
import taylor_numpyro as tn
from taylor_numpyro.batch import run
from tests.batches import *
draw, own = run.draw, []
run.draw = lambda found, fits, *rest: (own.extend(fits), draw(found, fits, *rest))
windows = {"baselines": {"x": [1, 3, 50, 5, 7, 9]}, "half_width": {"x": 0.8}}
tn.save(quietly(tn.fit_baselines, wave_model(), wave(), **windows), f"{folder}/{rank}.nc")
assert sorted(own) == [[0, 3, 5], [1, 4]][int(rank)]
brief = tn.fit_baselines(wave_model(), wave(), **WINDOWS, sampler="exact", summaries_only=True)
local = tn.fit_baselines(wave_model(), wave(), **WINDOWS, sampler="exact", device="cpu")
assert tn.summary(brief)["95%"].equals(tn.summary(local)["95%"])
with pytest.raises(ValueError, match="different data"):
    tn.fit_baselines(wave_model(), wave(seed=int(rank)), **WINDOWS)
"""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    finish(*(started(code, 2, port, rank, tmp_path) for rank in range(2)))
    windows = {"baselines": {"x": [1, 3, 50, 5, 7, 9]}, "half_width": {"x": 0.8}}
    expected = quietly(tn.fit_baselines, wave_model(), wave(), **windows, device="cpu")
    for rank in range(2):
        found = tn.load(tmp_path / f"{rank}.nc")
        assert_array_equal(draws_of(found), draws_of(expected))
        assert_array_equal(found.sample_stats["energy"], expected.sample_stats["energy"])
        assert flags_of(found) == flags_of(expected)
