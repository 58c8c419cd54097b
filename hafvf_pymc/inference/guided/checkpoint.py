"""The sampler's whole state in one file of arrays and JSON, so that opening it runs no code."""

import json
import time
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hafvf_pymc._util.files import atomic_write
from hafvf_pymc.errors import CheckpointError, FitWarning
from hafvf_pymc.inference.guided.ascent import Summit
from hafvf_pymc.inference.guided.atlas import Atlas
from hafvf_pymc.inference.guided.chain import Chain
from hafvf_pymc.inference.guided.examples import Examples
from hafvf_pymc.inference.guided.exploration import Exploration
from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.leaps import Leaps
from hafvf_pymc.inference.guided.moves import Moves
from hafvf_pymc.inference.guided.peaks import Peaks
from hafvf_pymc.inference.guided.sampler import Sampler
from hafvf_pymc.inference.guided.sheet import Sheet
from hafvf_pymc.inference.guided.shifts import Shifts
from hafvf_pymc.inference.guided.walks import Walk

FORMAT = 1
SECONDS = 60.0  # between two saves
_STATES = (Sampler, Chain, Exploration, Peaks, Summit, Examples, Group)
_MOVES = (Moves, Shifts, Leaps, Walk, Atlas, Sheet)
_RECORDS = {each.__name__: each for each in (*_STATES, *_MOVES)}


class Checkpoint:
    """`identity` says what is being fitted. A key that differs finishes "It was made with ..."."""

    def __init__(self, path: Path, identity: Mapping[str, Any]) -> None:
        self.path, self._identity, self._saved = path, dict(identity), time.monotonic()

    def load(self, seed: int | None) -> Sampler | None:
        if not self.path.exists():
            return None
        try:
            with np.load(self.path) as arrays:
                header = json.loads(str(arrays["header"]))
                known = header["format"] == FORMAT
                sampler = _decode(header["sampler"], arrays) if known else None
        except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
            raise self.refusal("is damaged, or is no checkpoint") from None
        if sampler is None:
            raise self.refusal("is of a later version of hafvf_pymc")
        for what, value in self._identity.items():
            if header["identity"].get(what) != value:
                raise self.refusal(f"was made with {what}")
        if seed not in (None, sampler.seed):
            raise self.refusal(f"was made with another seed, {sampler.seed}")
        return sampler

    def refusal(self, reason: str) -> CheckpointError:
        return CheckpointError(
            f"The checkpoint {self.path} {reason}, so this fit cannot go on from it. It was left "
            "as it is. Choose another place for this fit, or delete that file to start again."
        )

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._saved >= SECONDS

    def save(self, sampler: Sampler) -> None:
        """A failure is only a warning: it must not end the fit that it was to protect."""
        arrays: dict[str, Any] = {}
        header = {"format": FORMAT, "identity": self._identity, "sampler": _encode(sampler, arrays)}
        try:
            with atomic_write(self.path, overwrite=True) as partial, partial.open("wb") as file:
                np.savez(file, header=json.dumps(header), **arrays)
        except (OSError, ValueError) as error:
            warnings.warn(f"The checkpoint could not be saved: {error}", FitWarning, stacklevel=2)
        self._saved = time.monotonic()


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    match value:
        case np.ndarray():
            arrays[name := str(len(arrays))] = value
            return {"array": name}
        case np.random.Generator():
            return {"generator": value.bit_generator.state}
        case tuple():
            return {"tuple": [_encode(each, arrays) for each in value]}
        case list() if value and all(isinstance(each, np.ndarray) for each in value):
            return {"rows": _encode(np.array(value), arrays)}
        case list():
            return [_encode(each, arrays) for each in value]
        case np.generic():
            return value.item()
        case _ if is_dataclass(value):
            parts = {
                each.name: _encode(getattr(value, each.name), arrays) for each in fields(value)
            }
            return {"record": type(value).__name__, "fields": parts}
    return value


def _decode(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match value:
        case {"array": name}:
            return arrays[name]
        case {"generator": state}:
            generator = np.random.default_rng()
            generator.bit_generator.state = state
            return generator
        case {"tuple": parts}:
            return tuple(_decode(parts, arrays))
        case {"rows": rows}:
            return list(_decode(rows, arrays))
        case {"record": name, "fields": parts}:
            return _RECORDS[name](**{key: _decode(each, arrays) for key, each in parts.items()})
        case list():
            return [_decode(each, arrays) for each in value]
    return value
