"""The fit file: ArviZ's groups, the trials and the model's specification, in one netCDF file."""

import io
import json
import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from hafvf_pymc._util.files import atomic_write, check_writable
from hafvf_pymc._util.threads import exclusive
from hafvf_pymc.core.component import ORIGIN, Component, known_classes
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.errors import FitWarning, InputError
from hafvf_pymc.model.distributions import ignored_arguments
from hafvf_pymc.model.spec import ModelSpec

FORMAT_VERSION = 2
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def save(
    model: ModelSpec, idata: xr.DataTree, path: str | os.PathLike[str], overwrite: bool
) -> None:
    target = check_writable(path, overwrite)
    with exclusive():
        tree = idata.copy()
    tree["trials"] = model.trials.to_datatree()
    specification = json.dumps(model.to_dict(), default=lambda x: np.asarray(x).tolist())
    tree.attrs |= {"hafvf_format": FORMAT_VERSION, "hafvf_model": specification}
    # HDF5 crashes the process when a write fails, so it only ever writes to memory.
    image = io.BytesIO()
    with exclusive():
        tree.to_netcdf(image, engine="h5netcdf")
    try:
        _write(image, target, overwrite)
    except OSError as error:
        raise OSError(f"Could not write {target}: {error.strerror}. {_rescue(image)}") from None


def _write(image: io.BytesIO, path: Path, overwrite: bool) -> None:
    with atomic_write(path, overwrite) as partial, partial.open("wb") as stream:
        stream.write(image.getbuffer())
        stream.flush()
        os.fsync(stream.fileno())  # a network disk may say only now that it is full


def _rescue(image: io.BytesIO) -> str:
    """A script would end with the error, and take the draws with it."""
    try:
        with tempfile.TemporaryDirectory(prefix="hafvf-") as trying:
            _write(image, Path(trying, "fit.nc"), False)
            refuge = Path(trying, "fit.nc").replace(f"{trying}.nc")
    except (OSError, InputError):
        return "The temporary folder would not take it either. Free some space, and save it again."
    return f"The fit is in {refuge} instead. Move it to a safe place."


def read(path: str | os.PathLike[str]) -> tuple[ModelSpec, xr.DataTree]:
    file = Path(path).expanduser()
    if file.is_dir() and (file / "fit.nc").is_file():
        file /= "fit.nc"
    tree = _open(file)
    if "hafvf_format" not in tree.attrs:
        raise InputError(
            f"{file} is a netCDF file, but not a fit saved by hafvf_pymc. Open it with "
            "arviz.from_netcdf, and save fits with fit.save."
        )
    if (found := tree.attrs.pop("hafvf_format")) not in list(_READERS):
        raise InputError(
            f"{file} has format {found}, from a newer hafvf_pymc; this one reads formats up to "
            f"{FORMAT_VERSION}. Upgrade hafvf_pymc to open it."
        )
    try:
        trials = Trials.from_datatree(tree["trials"])  # type: ignore[arg-type]
        model = _READERS[found](trials, json.loads(tree.attrs.pop("hafvf_model")))
        tree["posterior"], tree.attrs["hafvf_run"]
    except (KeyError, json.JSONDecodeError) as error:
        raise InputError(f"{file} has lost a part ({error}). Restore it from a copy.") from None
    slips = filter(None, (ignored_arguments(tier.parameter) for tier in model.hierarchy.values()))
    for doubt in (*(model.learner.doubts(trials) if found == 1 else ()), *slips):
        message = f"{doubt} Version 0.1.0 did not check this: make the model anew, and fit again."
        warnings.warn(message, FitWarning, stacklevel=3)
    if uncentred := model.hierarchy.uncentred:
        warnings.warn(
            f"This fit has the coding of version 0.1.0 for {', '.join(uncentred)}: its "
            "interactions were formed before centring, so each main effect is the one where the "
            "other columns are zero. Make the model anew with hv.Model, and fit it again, for "
            "effects at the sample's average.",
            FitWarning,
            stacklevel=3,
        )
    return model, tree.drop_nodes("trials")


def _read_format_1(trials: Trials, specification: dict[str, Any]) -> ModelSpec:
    """Interactions were formed before centring, and a user's class was known by name alone."""
    parts = {part: _with_origins(specification[part]) for part in ("learner", "response")}
    return ModelSpec.from_dict(trials, specification | parts)


def _with_origins(component: Any) -> Any:
    if not isinstance(component, dict):
        return component
    component = {key: _with_origins(value) for key, value in component.items()}
    modules = [module for module, name in known_classes(Component) if name == component["name"]]
    if None not in modules or len(modules) == 1:
        return component
    warnings.warn(
        f"This fit does not record whether {component['name']} is the package's class or yours. "
        "Yours is used. For the package's, load the fit before you define yours.",
        FitWarning,
        stacklevel=2,
    )
    return component | {ORIGIN: [*filter(None, modules)][-1]}


_READERS: dict[int, Callable[[Trials, dict[str, Any]], ModelSpec]] = {
    1: _read_format_1,
    2: ModelSpec.from_dict,
}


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
        with exclusive(), xr.open_datatree(file, engine="h5netcdf", phony_dims="access") as tree:
            return tree.load()
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(
            f"{file} is truncated or damaged ({error}). Copy it again from where it was made."
        ) from None
