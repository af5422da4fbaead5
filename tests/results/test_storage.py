import subprocess
import sys

import h5py
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import taylor_numpyro as tn
from taylor_numpyro import runtime
from taylor_numpyro.results.container import unpack
from tests.examples import exact, line_data, line_model


def assert_same(found, expected):
    assert type(found) is type(expected)
    assert dict(found.attrs) == dict(expected.attrs)
    assert unpack(found).keys() == unpack(expected).keys()
    for name, group in unpack(expected).items():
        xr.testing.assert_identical(unpack(found)[name], group)


def test_save_load_and_save_to_the_same_path(ice_cream, tmp_path):
    full, path = tn.with_log_likelihood(ice_cream), tmp_path / "fit.nc"
    tn.save(full, path)
    path.chmod(0o600)
    tn.save(tn.load(path), str(path))
    assert_same(tn.load(path), full)
    assert tn.load(path).sample_stats["diverging"].dtype == bool
    assert list(tmp_path.iterdir()) == [path]
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_new_process_predicts_the_same(tmp_path):
    model = line_model(
        family="student_t", covariate=tn.Covariate(5, 1, transform="log"), delta_f=50
    )
    idata = tn.fit(model, line_data() | {"x": np.geomspace(2, 12, 10)})
    tn.save(idata, tmp_path / "fit.nc")
    program = (
        "import sys, numpy, taylor_numpyro as tn; "
        "numpy.save(sys.argv[2], tn.predict(tn.load(sys.argv[1]), {'x': [3, 8]})['y'])"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "fit.nc", tmp_path / "y"], check=True)
    assert_array_equal(np.load(tmp_path / "y.npy"), tn.predict(idata, {"x": [3, 8]})["y"])


def test_awkward_names_are_kept(tmp_path):
    names = ("draw", "chain", "sigma", "obs", "flow m/s", "température", "a,b", "1")
    rng = np.random.default_rng(0)
    data = {name: rng.uniform(0, 9, 60) for name in names} | {"y": rng.normal(size=60)}
    idata = exact(line_model(names=names), data)
    tn.save(idata, tmp_path / "résultat.nc")
    loaded = tn.load(tmp_path / "résultat.nc")
    assert_same(loaded, idata)
    assert tuple(loaded.posterior["term1"].values) == names
    assert tn.predict(loaded, data).equals(tn.predict(idata, data))
    assert tn.summary(loaded, form="lm").index.is_unique


def test_a_failed_save_leaves_the_old_file_whole(ice_cream, tmp_path):
    tn.save(ice_cream, tmp_path / "fit.nc")
    broken = exact(line_model(), line_data())
    broken.constant_data["note"] = xr.DataArray([object(), object()], dims="edge")
    with pytest.raises(ValueError, match=r"note|object"):
        tn.save(broken, tmp_path / "fit.nc")
    assert_same(tn.load(tmp_path / "fit.nc"), ice_cream)
    assert len(list(tmp_path.iterdir())) == 1


def test_other_files_are_refused(ice_cream, tmp_path):
    path = tmp_path / "fit.nc"
    with pytest.raises(FileNotFoundError):
        tn.load(path)
    path.write_text("x,y\n")
    with pytest.raises(ValueError, match="not a taylor_numpyro result"):
        tn.load(path)
    xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="not a taylor_numpyro result"):
        tn.load(path)
    tn.save(ice_cream, path)
    with h5py.File(path, "r+") as file:
        file.attrs["taylor_numpyro_format"] = 5
    with pytest.raises(ValueError, match="newer format version 5"):
        tn.load(path)


def test_a_failed_write_raises_and_leaves_no_draft(ice_cream, tmp_path):
    """In a process of its own, since the limit is on all files and the fault was a crash."""
    pytest.importorskip("resource")
    tn.save(ice_cream, path := tmp_path / "fit.nc")
    program = """
import errno, gc, resource, sys, taylor_numpyro as tn
idata = tn.load(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
try:
    tn.save(idata.isel(chain=[0, 1]), sys.argv[1])
except OSError as error:
    print(errno.errorcode[error.errno])
gc.collect()
"""
    run = subprocess.run([sys.executable, "-Bc", program, path], check=True, capture_output=True)
    assert run.stdout.split() == [b"EFBIG"]
    assert list(tmp_path.iterdir()) == [path]
    assert_same(tn.load(path), ice_cream)


def test_a_file_too_large_to_build_is_refused(ice_cream, tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "memory_limit", lambda: 200_000)
    with pytest.raises(ValueError, match="thin it"):
        tn.save(ice_cream, tmp_path / "fit.nc")
    tn.save(ice_cream.isel(draw=slice(100)), tmp_path / "fit.nc")
    assert tn.load(tmp_path / "fit.nc").posterior["alpha"].shape == (4, 100)


def test_damage_anywhere_is_refused(tmp_path):
    tn.save(exact(line_model(), line_data(), draws=100), path := tmp_path / "fit.nc")
    whole = path.read_bytes()
    size = len(whole)

    def zeroed(start, count):
        return whole[:start] + bytes(min(count, size - start)) + whole[start + count :]

    damaged = [zeroed(start, 512) for start in range(0, size, 256)]
    damaged += [zeroed(at, 1) for at in (*range(64), *range(size - 64, size))]
    damaged += [zeroed(start, size) for start in range(64, size, 4096)]
    damaged += [whole[:end] for end in range(64, size - 64, 4096)]
    for contents in set(damaged) - {whole}:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=r"fit\.nc' is damaged"):
            tn.load(path)


def test_a_result_that_others_changed_and_wrote_is_not_damaged(ice_cream, tmp_path):
    tn.save(ice_cream, path := tmp_path / "fit.nc")
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        tree.isel(draw=slice(10)).to_netcdf(tmp_path / "thin.nc", engine="h5netcdf")
    assert tn.load(tmp_path / "thin.nc").posterior["alpha"].shape == (4, 10)
    with h5py.File(path, "r+") as file:
        file["posterior/alpha"][0, 0] = 7
    assert tn.load(path).posterior["alpha"][0, 0] == 7
