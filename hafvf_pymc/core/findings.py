"""One thing that `Fit.diagnose` has to say."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    serious: bool  # whether it makes the fit untrustworthy, or is only worth knowing
    headline: str
    advice: str
    subjects: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{'Problem' if self.serious else 'Note'}: {self.headline}. {self.advice}"
