"""Results as netCDF files."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import xarray as xr

from .container import Result, as_tree, pack, unpack
from .layout import read_groups, require_format


def save(idata: Result, path: str | os.PathLike[str]) -> None:
    """Write a result as netCDF. A file at ``path`` is replaced only once the new one is whole.

    >>> tn.save(idata, folder / "sales.nc")
    """
    groups = read_groups(idata)[1]
    with replacing(path) as draft:
        as_tree(groups, idata.attrs).to_netcdf(draft, engine="h5netcdf")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A place to write a file, which takes the place of ``path`` once it is whole."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(target.parent)!r} to save in.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
        yield (draft := Path(folder, "draft"))
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def load(path: str | os.PathLike[str]) -> Result:
    """Read a saved result into memory, in the installed ArviZ's container. Nothing is unpickled.

    >>> tn.save(idata, folder / "sales.nc")
    >>> tn.load(folder / "sales.nc").attrs["sampler"]
    'nuts'
    """
    import h5py  # only here, since importing it would slow every first fit

    source = Path(path).expanduser().resolve(strict=True)
    if not h5py.is_hdf5(source):
        raise ValueError(f"{str(path)!r} is not a taylor_numpyro result: it is not netCDF-4.")
    with h5py.File(source) as file:
        require_format(file.attrs, repr(str(path)))
    with xr.open_datatree(source, engine="h5netcdf") as tree:
        groups = {name: group.load().drop_encoding() for name, group in unpack(tree).items()}
        return pack(groups, tree.attrs)
