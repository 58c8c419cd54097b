"""The fit file: ArviZ's groups, the trials and the model's specification, in one netCDF file."""

import json
import os
from pathlib import Path

import numpy as np
import xarray as xr

from hafvf_pymc.errors import InputError
from hafvf_pymc.files import atomic_write
from hafvf_pymc.model import Model
from hafvf_pymc.trials import Trials

FORMAT_VERSION = 1
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def save(model: Model, idata: xr.DataTree, path: str | os.PathLike[str], overwrite: bool) -> None:
    tree = idata.copy()
    tree["trials"] = model.trials.to_datatree()
    specification = json.dumps(model._specification(), default=lambda x: np.asarray(x).tolist())
    tree.attrs |= {"hafvf_format": FORMAT_VERSION, "hafvf_model": specification}
    with atomic_write(path, overwrite) as partial:
        tree.to_netcdf(partial, engine="h5netcdf")


def read(path: str | os.PathLike[str]) -> tuple[Model, xr.DataTree]:
    file = Path(path).expanduser()
    if file.is_dir() and (file / "fit.nc").is_file():
        file /= "fit.nc"
    tree = _open(file)
    if "hafvf_format" not in tree.attrs:
        raise InputError(
            f"{file} is a netCDF file, but not a fit saved by hafvf_pymc. Open it with "
            "arviz.from_netcdf, and save fits with fit.save."
        )
    if (found := tree.attrs.pop("hafvf_format")) != FORMAT_VERSION:
        raise InputError(
            f"{file} has format {found}, from a newer hafvf_pymc; this one reads format "
            f"{FORMAT_VERSION}. Upgrade hafvf_pymc to open it."
        )
    try:
        trials = Trials.from_datatree(tree["trials"])  # type: ignore[arg-type]
        model = Model._from_specification(trials, json.loads(tree.attrs.pop("hafvf_model")))
        tree["posterior"], tree.attrs["hafvf_run"]
    except (KeyError, json.JSONDecodeError) as error:
        raise InputError(f"{file} has lost a part ({error}). Restore it from a copy.") from None
    return model, tree.drop_nodes("trials")


def _open(file: Path) -> xr.DataTree:
    """The whole file in memory, so that it can be moved or replaced afterwards."""
    try:
        with file.open("rb") as stream:
            start = stream.read(len(_HDF5_SIGNATURE))
    except OSError as error:
        raise InputError(f"Cannot open {file}: {error.strerror}. Check the path.") from None
    if start != _HDF5_SIGNATURE:
        raise InputError(f"{file} is not a saved fit. Give the .nc file that fit.save wrote.")
    try:
        with xr.open_datatree(file, engine="h5netcdf", phony_dims="access") as tree:
            return tree.load()
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(
            f"{file} is truncated or damaged ({error}). Copy it again from where it was made."
        ) from None
