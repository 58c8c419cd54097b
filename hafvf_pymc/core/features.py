"""Features: numbers that a trial shows before the response, such as each option's stake."""

import re
from collections.abc import Collection, Iterable, Sequence

from hafvf_pymc._util.arguments import unknown
from hafvf_pymc.errors import InputError

RESERVED = ("value", "uncertainty", "option")  # the other words of a utility


def check_feature(name: str, known: Collection[str]) -> None:
    if name not in known:
        start = unknown("feature", name, known) if known else f"There is no feature {name!r}."
        raise InputError(f"{start} Name a feature's columns in read_trials(features=...).")


def checked_name(name: object) -> str:
    if not (isinstance(name, str) and re.fullmatch(r"[^\W\d]\w*", name)) or name in RESERVED:
        raise InputError(
            f"A feature cannot be called {name!r}. Give it a name of letters, digits and _, other "
            f"than {', '.join(RESERVED)}, as in features={{'stake': 'Stake size'}}."
        )
    return name


def feature_columns(name: str, options: Sequence[str], headers: Iterable[str]) -> list[str] | None:
    """Each option's column: `stake_A` or `stakeA` if all have one, or else `stake` for all."""
    present = set(headers)
    for gap in ("_", "", " ", "."):
        if present.issuperset(columns := [f"{name}{gap}{option}" for option in options]):
            return columns
    return [name] * len(options) if name in present else None
