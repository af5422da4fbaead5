"""Results as netCDF files.

HDF5, which lies beneath netCDF, is kept away from faults of the disk: a failed write can crash it,
and a damaged file can hang it or read as wrong numbers. So it writes to memory, and it reads a
file only once that has passed its checksum.
"""

import contextlib
import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import xarray as xr

from ..runtime import require_memory
from .container import Result, as_tree, pack, unpack
from .integrity import is_damaged, trailer
from .layout import read_groups
from .migration import require_format, up_to_date


def save(idata: Result, path: str | os.PathLike[str]) -> None:
    """Write a result as netCDF. A file at ``path`` is replaced only once the new one is whole.

    A write that fails, as on a full disk, raises ``OSError`` and leaves nothing behind.

    >>> tn.save(idata, folder / "sales.nc")
    """
    groups, attrs = read_groups(idata)[1], up_to_date(idata).attrs
    n_floats = sum(group.nbytes for group in groups.values()) // 8
    require_memory(n_floats, "Saving this result", "thin it, as in `idata.isel(draw=slice(100))`")
    with replacing(path) as draft, draft.open("wb") as file:
        memory = io.BytesIO()
        as_tree(groups, attrs).to_netcdf(memory, engine="h5netcdf")
        file.write(memory.getbuffer())
        file.write(trailer(memory.getbuffer()))


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A place to write a file, which takes the place of ``path`` once it is whole and on disk."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(target.parent)!r} to save in.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
        yield (draft := Path(folder, "draft"))
        with draft.open("r+b") as file:
            os.fsync(file)  # Or else a power cut could leave the new name on a file of zeros.
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def load(path: str | os.PathLike[str]) -> Result:
    """Read a saved result into memory, in the installed ArviZ's container. Nothing is unpickled.

    A file that was damaged after ``save`` wrote it raises ``ValueError``. One of an older format is
    brought up to date.

    >>> tn.save(idata, folder / "sales.nc")
    >>> tn.load(folder / "sales.nc").attrs["sampler"]
    'nuts'
    """
    import h5py  # only here, since importing it would slow every first fit

    source, name = Path(path).expanduser().resolve(strict=True), repr(str(path))
    if is_damaged(source):
        raise ValueError(
            f"{name} is damaged: it was cut short or changed after it was saved. Copy it again "
            "from its source, or fit again."
        )
    if not h5py.is_hdf5(source):
        raise ValueError(f"{name} is not a taylor_numpyro result: it is not netCDF-4.")
    with h5py.File(source) as file:
        require_format(file.attrs, name)
    with xr.open_datatree(source, engine="h5netcdf") as tree:
        groups = {key: group.load().drop_encoding() for key, group in unpack(tree).items()}
        return up_to_date(pack(groups, tree.attrs))
