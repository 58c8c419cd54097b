"""The tables of R, SPSS and Stata."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from hafvf_pymc._util.labels import listed
from hafvf_pymc.errors import InputError

PROGRAMS = {
    ".rds": "R",
    ".rdata": "R",
    ".rda": "R",
    ".sav": "SPSS",
    ".zsav": "SPSS",
    ".dta": "Stata",
}


def read_statistical(path: Path, name: str, wanted: str | int | None) -> pd.DataFrame:
    """`wanted` names one of the data frames in an .RData file."""
    program = PROGRAMS[path.suffix.lower()]
    try:
        with warnings.catch_warnings(action="ignore"):  # about R's classes, such as tibbles
            objects = _read_r(path) if program == "R" else {"": _read_labelled(path, program)}
    except ImportError:
        raise InputError(
            f'To read {name}, a file of {program}, run: pip install "hafvf_pymc[formats]". '
            "Or save the table as CSV."
        ) from None
    except (OSError, MemoryError):
        raise
    except Exception as error:  # the libraries let those of their parsers through
        raise InputError(
            f"{name} cannot be read as a file of {program} ({error}). Save the table as CSV."
        ) from None
    frames = {key: each for key, each in objects.items() if isinstance(each, pd.DataFrame)}
    if not frames:
        raise InputError(f"{name} holds no data frame. Save one, with a row for each trial.")
    if wanted in frames:
        return frames[str(wanted)]
    if len(frames) > 1 or (wanted is not None and "" not in frames):
        raise InputError(f"{name} holds the data frames {listed(frames)}. Name one as `sheet`.")
    return frames.popitem()[1]


def _read_r(path: Path) -> dict[str, Any]:
    import rdata

    if path.suffix.lower() == ".rds":
        return {"": rdata.read_rds(path, default_encoding="utf-8")}
    return rdata.read_rda(path, default_encoding="utf-8")


def _read_labelled(path: Path, program: str) -> pd.DataFrame:
    """Values keep their codes, since a labelled outcome is still a number."""
    import pyreadstat

    read: Any = pyreadstat.read_sav if program == "SPSS" else pyreadstat.read_dta
    frame, about = read(path)
    for column, labels in about.variable_value_labels.items():
        if f"{column}_label" not in frame:
            frame[f"{column}_label"] = frame[column].astype(object).replace(labels)
    return frame
