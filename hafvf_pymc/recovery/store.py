"""The results of many jobs, each in a file of its own, so that a run can be resumed."""

import json
import math
import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hafvf_pymc._util.files import check_writable, write_text
from hafvf_pymc.errors import InputError

FORMAT_VERSION = 2

type Result = dict[str, Any]  # plain data; that of a failed job is {"error": text}


def format_of(folder: str | os.PathLike[str] | None) -> int:
    """That of the run in the folder, which it keeps when resumed; or else the present one."""
    earlier = None if folder is None else _read(Path(folder, "design.json").expanduser())
    found = (earlier or {}).get("format", FORMAT_VERSION)
    if found not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{folder} is from a newer hafvf_pymc. Upgrade to resume it.")
    return found


class Store:
    """A folder that belongs to one design. Without a folder, nothing is kept.

    `design` is plain data on all that the results depend on. `random_seed` is by default that of
    the run being resumed, or a new one. `outputs` are the files that the run will write there.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None,
        design: Mapping[str, Any],
        random_seed: int | None = None,
        outputs: tuple[str, ...] = (),
    ) -> None:
        self.folder = None if folder is None else Path(folder).expanduser()
        earlier = None if self.folder is None else _read(self.folder / "design.json")
        if random_seed is None:
            random_seed = (earlier or {}).get("random_seed", secrets.randbits(31))
        self.random_seed: int = random_seed
        if self.folder is None:
            return
        design = {"format": format_of(folder), **design, "random_seed": random_seed}
        design = json.loads(json.dumps(design, default=repr))
        if earlier is None:
            self._claim(self.folder, design, outputs)
        elif changed := _differences(design, earlier):
            raise InputError(
                f"{self.folder} holds a run that differs in its {' and '.join(changed)}; see its "
                "design.json. Choose another folder, or repeat the same call to resume that run."
            )
        check_writable(self._path("probe"), overwrite=True)

    def finished(self, key: str) -> Result | None:
        """The saved result, unless the job failed or never ended."""
        result = None if self.folder is None else _read(self._path(key))
        return None if result is None or "error" in result else result

    def save(self, key: str, result: Result) -> None:
        if self.folder is not None:
            write_text(json.dumps(result), self._path(key), overwrite=True)

    def _path(self, key: str) -> Path:
        assert self.folder is not None
        return self.folder / "replicates" / f"{key}.json"

    def _claim(self, folder: Path, design: Result, outputs: tuple[str, ...]) -> None:
        for name in ("design.json", "replicates", *outputs):
            if os.path.lexists(folder / name):
                raise InputError(
                    f"{folder / name} exists, but is not part of a run that can be resumed. "
                    "Choose another folder."
                )
        write_text(json.dumps(design), folder / "design.json")


def _differences(now: Result, earlier: Result) -> list[str]:
    """The keys that differ. An option that only one of the two has is the same if it is off."""
    return [
        key
        for key in now | earlier
        if not (
            _same(now[key], earlier[key])
            if key in now and key in earlier
            else any((now | earlier)[key] is off for off in (None, False))
            or (now | earlier)[key] in ([], {})
        )
    ]


def _same(now: Any, earlier: Any) -> bool:
    if isinstance(now, dict) and isinstance(earlier, dict):
        return not _differences(now, earlier)
    if isinstance(now, list) and isinstance(earlier, list):
        return len(now) == len(earlier) and all(map(_same, now, earlier))
    if isinstance(now, float) and isinstance(earlier, float):
        return math.isclose(now, earlier, rel_tol=1e-14)  # a change of units and back rounds
    return bool(now == earlier)


def _read(path: Path) -> Result | None:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    return content if isinstance(content, dict) else None
