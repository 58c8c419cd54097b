"""Public data sets, fetched from their authors' repositories."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pooch

from hafvf_pymc._util.labels import listed
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.errors import InputError
from hafvf_pymc.tables.read import read_trials

__all__ = ["citation", "fetch", "load", "names"]

_HOST = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class _Dataset:
    repository: str
    commit: str
    path: str
    sha256: str
    paper: str
    columns: dict[str, Any]


_DATASETS = {
    "fontanesi2019": _Dataset(
        repository="laurafontanesi/rlssm",
        commit="b8b8b590d31effee6b5309813196114f1c26fe27",
        path="data/data_experiment.csv",
        sha256="f8e8be533d4cace8977882e3ded8b91de41f677c61da15350243361bef937c24",
        paper="Fontanesi et al. (2019), doi:10.3758/s13423-018-1554-2",
        columns={
            "subject": "participant",
            "choice": "accuracy",
            "offered": ["cor_option", "inc_option"],
            "outcome": ["f_cor", "f_inc"],
            "choice_slots": {"1": "cor_option", "0": "inc_option"},
            "trial": "trial_block",
            "reset": "block_label",
        },
    ),
    "zorowitz2023_reversal": _Dataset(
        repository="nivlab/sciops",
        commit="ed7ac3114f394e6942c053abce1e2a6da4742684",
        path="01_Original/data/data.csv",
        sha256="f303f8c2ee5b45dac8a72269cfe1d36ba493ef8618f65cbf0a4c2e2ac95a521d",
        paper="Zorowitz, Solis, Niv & Bennett (2023), doi:10.1038/s41562-023-01640-7",
        columns={},  # `block` counts unannounced reversals, so it is not a reset
    ),
}


def names() -> tuple[str, ...]:
    """The data sets that can be fetched.

    Examples
    --------
    >>> import hafvf_pymc as hv
    >>> hv.datasets.names()
    ('fontanesi2019', 'zorowitz2023_reversal')
    """
    return tuple(_DATASETS)


def citation(name: str) -> str:
    """Whom to credit wherever results from this data set are shown.

    Parameters
    ----------
    name : str
        One of `names()`.

    Examples
    --------
    >>> import hafvf_pymc as hv
    >>> hv.datasets.citation("fontanesi2019")[:23]
    'Fontanesi et al. (2019)'
    """
    dataset = _look_up(name)
    return (
        f"{dataset.paper}. Data from https://github.com/{dataset.repository}, "
        f"commit {dataset.commit[:7]}, under the MIT licence."
    )


def fetch(
    name: str, *, cache: str | os.PathLike[str] | None = None, mirror: str | None = None
) -> Path:
    """Download a data set once, and check that it is the published file.

    Parameters
    ----------
    name : str
        One of `names()`.
    cache : path, optional
        The folder to keep the file in. By default $HAFVF_DATA, or else your cache folder.
    mirror : str, optional
        A URL to use in place of GitHub's, with files at `owner/repository/commit/path`.

    Returns
    -------
    Path
        The authors' file, unchanged.

    Examples
    --------
    >>> import hafvf_pymc as hv
    >>> path = hv.datasets.fetch("fontanesi2019", cache="downloads")  # doctest: +SKIP
    """
    dataset = _look_up(name)
    folder = Path(cache or os.environ.get("HAFVF_DATA") or pooch.os_cache("hafvf_pymc"))
    target = folder.expanduser() / f"{name}.csv"
    url = f"{(mirror or _HOST).rstrip('/')}/{dataset.repository}/{dataset.commit}/{dataset.path}"
    try:
        pooch.retrieve(url, f"sha256:{dataset.sha256}", fname=target.name, path=target.parent)
    except OSError as error:
        raise InputError(
            f"Could not fetch {url}: {error}. Check the connection, or save that file as {target}."
        ) from None
    except ValueError as error:
        raise InputError(
            f"{url} did not give the published file, so nothing was kept. Try again or use "
            f"another `mirror`. {error}"
        ) from None
    return target


def load(
    name: str, *, cache: str | os.PathLike[str] | None = None, mirror: str | None = None
) -> Trials:
    """Download a data set as `fetch` does, and read its trials.

    Parameters
    ----------
    name, cache, mirror
        As in `fetch`.

    Returns
    -------
    Trials
        Their description says whom to cite.

    Examples
    --------
    >>> import hafvf_pymc as hv
    >>> trials = hv.datasets.load("fontanesi2019")  # doctest: +SKIP
    """
    trials = read_trials(fetch(name, cache=cache, mirror=mirror), **_look_up(name).columns)
    return replace(trials, notes=(*trials.notes, f"Please cite {citation(name)}"))


def _look_up(name: str) -> _Dataset:
    if name not in _DATASETS:
        raise InputError(f"There is no data set {name!r}. Choose from {listed(_DATASETS)}.")
    return _DATASETS[name]
