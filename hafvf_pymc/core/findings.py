"""One thing that `Fit.diagnose` has to say."""

from collections.abc import Iterable
from dataclasses import dataclass

_LISTED = 8


@dataclass(frozen=True)
class Finding:
    serious: bool  # whether it makes the fit untrustworthy, or is only worth knowing
    headline: str
    advice: str
    subjects: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{'Problem' if self.serious else 'Note'}: {self.headline}. {self.advice}"


def listed(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    more = f" and {len(unique) - _LISTED} more" if len(unique) > _LISTED else ""
    return ", ".join(unique[:_LISTED]) + more
