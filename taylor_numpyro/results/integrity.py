"""A checksum of a saved file's bytes, in a trailer after the end of its HDF5 contents.

Other readers ignore the trailer, and other writers drop it. So a result that a user has changed
and written with xarray or ArviZ carries no stale checksum, as it would in an attribute.
"""

from pathlib import Path

import numpy as np

from ..runtime import Array, checksum

_MARK = b"taylor_numpyro crc32 "
_TRAILER_SIZE = len(_MARK) + 8  # hexadecimal digits

# From the HDF5 File Format Specification, "Format Signature and Superblock".
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_END_ADDRESS_AT = {0: 40, 1: 44, 2: 28, 3: 28}  # by the superblock's version
_HEAD_SIZE = 52


def trailer(contents: Array) -> bytes:
    """What follows these bytes in a saved file."""
    return _MARK + b"%08x" % checksum(contents)


def is_damaged(path: Path) -> bool:
    """Whether a file is cut short or fails its checksum. One without a trailer can pass."""
    if path.stat().st_size < _HEAD_SIZE:
        return False
    whole = np.memmap(path, np.uint8, "r")
    contents, tail = whole[:-_TRAILER_SIZE], bytes(whole[-_TRAILER_SIZE:])
    end = _end_of_hdf5(bytes(whole[:_HEAD_SIZE]))
    # Damage may have wiped the trailer out, but then the file still has room for one.
    if tail.startswith(_MARK) or end == len(contents):
        return tail != trailer(contents)
    return end is not None and end > len(whole)


def _end_of_hdf5(head: bytes) -> int | None:
    """The length that a file's first bytes give its contents, if they are those of HDF5."""
    if not head.startswith(_HDF5_SIGNATURE):
        return None
    start = _END_ADDRESS_AT.get(head[len(_HDF5_SIGNATURE)])
    return None if start is None else int.from_bytes(head[start : start + 8], "little")
