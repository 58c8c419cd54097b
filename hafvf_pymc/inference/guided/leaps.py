"""Steps of the group and all its subjects from one peak of the whole group to another."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.shifts import Place

_APART = 5.0  # sds of a peak, in some common value, beyond which there is another
_NARROWEST = 0.1  # a peak's sds, in those of the prior
_MOST_PEAKS = 6
_FEWEST_VISITS = 10  # draws on a peak, for their mean to take the place of its summit
_TRIALS, _HOPELESS = 100, -5.0  # a peak is dropped if no log-ratio of so many leaps is above that


@dataclass(frozen=True)
class Leaps:
    peaks: np.ndarray  # (peak, common)
    sds: np.ndarray  # (common,) on a peak; infinite for the values that leaps leave as they are

    @classmethod
    def between_chains(cls, group: Group, common: np.ndarray) -> Self:
        """From draws (chain, draw, common). Most often the chains are all on one peak."""
        sds = np.maximum(np.median(common.std(axis=1), axis=0), _NARROWEST * group.width)
        each = np.median(common, axis=1)
        chains = cls(each, np.where(group.is_location, sds, np.inf))
        with_each = (np.median(each[chains._distances(it) < _APART], axis=0) for it in each)
        return replace(chains, peaks=each[:0]).with_peaks(with_each)

    def with_peaks(self, candidates: Iterable[np.ndarray]) -> Self:
        """Also those of them that are new, as far as there is room."""
        result = self
        for each in candidates:
            if len(result.peaks) < _MOST_PEAKS and (result._distances(each) > _APART).all():
                result = replace(result, peaks=np.vstack([result.peaks, each]))
        return result

    def is_on_peak(self, common: np.ndarray) -> bool:
        return bool(self._distances(common).min() < _APART / 2)

    def propose(self, group: Group, place: Place, rng: np.random.Generator) -> Place | None:
        others = np.delete(np.arange(len(self.peaks)), self._nearest(place[0]))
        return self._towards(int(rng.choice(others)), group, place)

    def centred(self, common: np.ndarray) -> Self:
        """On draws (draw, common), as leaps between means are taken more than between summits."""
        nearest, peaks = np.array([self._nearest(each) for each in common]), self.peaks.copy()
        for peak in np.flatnonzero(np.bincount(nearest) >= _FEWEST_VISITS):
            peaks[peak] = common[nearest == peak].mean(axis=0)
        return replace(self, peaks=peaks[:0]).with_peaks(peaks)

    def within_reach(
        self,
        group: Group,
        draws: tuple[np.ndarray, np.ndarray, np.ndarray],
        likelihood: Callable[[np.ndarray], np.ndarray],
        rng: np.random.Generator,
    ) -> Self | None:
        """Those peaks that leaps from these draws may reach, if that leaves two. The draws are of
        the common values, the subjects' and the log-likelihood."""

        def reaches(peak: int, common: np.ndarray, values: np.ndarray, found: np.ndarray) -> bool:
            if (new := self._towards(peak, group, (common, values))) is None:
                return False
            ratio = group.log_prior(*new) - group.log_prior(common, values)
            return bool(ratio + likelihood(new[1]).sum() > found.sum() + _HOPELESS)

        picked = [[each[i] for each in draws] for i in rng.integers(len(draws[0]), size=_TRIALS)]
        kept = [any(reaches(peak, *draw) for draw in picked) for peak in range(len(self.peaks))]
        return replace(self, peaks=self.peaks[kept]) if sum(kept) > 1 else None

    def _distances(self, common: np.ndarray) -> np.ndarray:
        return np.asarray(abs((self.peaks - common) / self.sds).max(axis=1, initial=0))

    def _nearest(self, common: np.ndarray) -> int:
        return int(np.linalg.norm((self.peaks - common) / self.sds, axis=1).argmin())

    def _towards(self, peak: int, group: Group, place: Place) -> Place | None:
        """None if it lands nearer to another peak, since no leap would then lead back."""
        common, values = place
        step = (self.peaks[peak] - self.peaks[self._nearest(common)]) * group.is_location
        lands = self._nearest(common + step) == peak
        return (common + step, values + group.design @ step) if lands else None
