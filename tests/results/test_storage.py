import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import taylor_numpyro as tn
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


def test_a_file_of_format_1_opens_whole():
    """The file was saved under ArviZ 0.22. Never rewrite it."""
    idata = tn.load(Path(__file__).with_name("format_1.nc"))
    assert tn.TaylorRegression.from_json(idata.attrs["model"]) == line_model(family="student_t")
    assert_allclose(idata.observed_data["y"], line_data()["y"])
    assert idata.sample_stats["energy"].shape == idata.posterior["nu"].shape == (2, 50)
    assert tn.predict(idata, {"x": 7})["mu"].median() == pytest.approx(15, abs=0.5)


def test_a_file_of_format_2_opens_whole():
    """A batch with a categorical. Never rewrite it."""
    batch = tn.load(Path(__file__).with_name("format_2.nc"))
    assert_allclose(batch.posterior["beta1"].mean(("chain", "draw")), [[1.8551537], [2.11188296]])
    assert tn.predict(batch, {"x": 7, "shop": "b"})["mu"].median() == pytest.approx(15, abs=0.7)
    assert tn.check(batch)["order"].tolist() == ["pass", "pass"]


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
        file.attrs["taylor_numpyro_format"] = 4
    with pytest.raises(ValueError, match="newer format version 4"):
        tn.load(path)
