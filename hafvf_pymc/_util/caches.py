"""The folders in which PyTensor and Numba keep compiled code."""

import tempfile

import numba
import pytensor

from hafvf_pymc.errors import InputError

_PYTENSOR = "PYTENSOR_FLAGS=base_compiledir=FOLDER"
_NUMBA = "NUMBA_CACHE_DIR=FOLDER"


def check_caches() -> None:
    """Both libraries need theirs from the first import on, and neither names the remedy."""
    needed = []
    try:
        (folder := pytensor.config.base_compiledir / "numba").mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        needed.append(_PYTENSOR)
    try:
        numba.njit(cache=True)(check_caches)  # looks for a folder, and compiles nothing
    except RuntimeError:
        needed.append(_NUMBA)
    if needed:
        raise InputError(
            "Models need a folder for their compiled code, and the usual places are read-only. "
            f"Before you start, set {' and '.join(needed)} in the environment, where FOLDER is "
            "one that you can write to."
        )
