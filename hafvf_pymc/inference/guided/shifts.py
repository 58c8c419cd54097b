"""Steps of the group and all its subjects along one line, mainly judged by the likelihood.

Along a ridge, such as that of α0 with β0, a shift hardly changes the likelihood, however rough
that is in other directions. So it passes where NUTS, which moves in all of them, is refused.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from hafvf_pymc.inference.guided.group import Group

type Place = tuple[np.ndarray, np.ndarray]  # the common values, and the subjects'

_CANDIDATES, _TRIALS, _ACCEPTED = 5, 40, 0.3
_TRUST, _PASSED = 0.5, 0.55  # about that share of the steps passes such a screen
_FAST_ENOUGH = 0.2  # effective draws an iteration
_ITERATION_COST, _MOST_SHIFTS, _RATE_STEP = 12.0, 4.0, 0.25  # in evaluations of the likelihood
_TIED_SHIFTS = 2.0  # at least, in a large study, unless that is more than one for each tied value
# Effective draws for a squared jump of one variance. A random walk's 1/4 is not reached, as the
# subjects must also move across the line.
_WORTH = 1 / 5


@dataclass
class Shifts:
    common: np.ndarray  # (line, common): a step of the usual size
    values: np.ndarray  # (line, subject, column)
    rates: np.ndarray  # (line,): steps an iteration
    gained: np.ndarray  # (common,): the effective draws an iteration that they should add
    trust: float = 0.0  # the power of the surrogates that screens them

    def propose(self, line: int, place: Place, rng: np.random.Generator) -> Place:
        size = rng.choice((-1, 1)) * rng.uniform(0.6, 1.4)
        return place[0] + size * self.common[line], place[1] + size * self.values[line]

    @classmethod
    def tuned(
        cls,
        group: Group,
        draws: tuple[np.ndarray, np.ndarray, np.ndarray],
        speeds: np.ndarray,
        likelihood: Callable[[np.ndarray], np.ndarray],
        rng: np.random.Generator,
        *,
        screened: bool,
        many: bool,
    ) -> Self:
        """From draws of the common values, the subjects' and the log-likelihood, and from each
        common value's effective draws an iteration without shifts.

        The surrogates of `many` subjects are far too low in the tails, and most so in those of tied
        values. A chain sticks there unless shifts lead it out, so those ignore the surrogates.
        """
        common, values, found = draws
        candidates = np.union1d(np.argsort(speeds)[:_CANDIDATES], np.flatnonzero(group.is_tied))
        slowest = candidates[((speeds < _FAST_ENOUGH) | (group.is_tied & many))[candidates]]
        sd = np.maximum(common.std(axis=0), 1e-3 * group.width)
        standard = (common - common.mean(axis=0)) / sd * ~group.is_tied
        correlation = standard.T @ standard / len(standard)
        np.fill_diagonal(correlation, 1)

        # Each line is the regression of all else on one slow value. Other sds stay as they are.
        # A tied value moves alone, as all subjects pin it down and no one follows it far.
        itself = np.eye(len(sd), dtype=bool)[slowest]
        moved = correlation[slowest] * (itself | group.is_location)
        own = np.einsum("nl,nsc->lsc", standard[:, slowest], values) / len(values)
        tied = group.design[:, group.n_own :]
        own[..., group.n_own :] = np.einsum("sck,lk->lsc", tied, moved * sd)
        shifts = cls(moved * sd, own, np.zeros(len(slowest)), np.zeros(len(sd)))

        gains = np.zeros(moved.shape)
        for line, trial in np.ndindex(len(slowest), _TRIALS):
            i = rng.integers(len(common))
            new = shifts.propose(line, (common[i], values[i]), rng)
            ratio = group.log_prior(*new) - group.log_prior(common[i], values[i])
            with np.errstate(invalid="ignore"):
                ratio += (likelihood(new[1]).sum(axis=1) - found[i]).sum()
            chance = np.nan_to_num(np.exp(np.minimum(ratio, 0)))
            gains[line] += _WORTH * chance * ((new[0] - common[i]) / sd) ** 2 / _TRIALS
            factor = np.exp(6 * (chance - _ACCEPTED) / (trial + 4))
            shifts.common[line] *= factor
            shifts.values[line] *= factor
        shifts.trust, cost = (_TRUST, _PASSED) if screened and not many else (0.0, 1.0)
        shifts.rates = _best_rates(speeds, gains / cost) / cost
        least = many * _TIED_SHIFTS / max(group.is_tied.sum(), _TIED_SHIFTS)
        shifts.rates = np.maximum(shifts.rates, least * group.is_tied[slowest])
        shifts.gained = shifts.rates @ gains
        return shifts


def _best_rates(speeds: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Add steps for as long as they shorten the time that the slowest values need."""

    def time_needed(rates: np.ndarray) -> float:
        return float((_ITERATION_COST + rates.sum()) * np.linalg.norm(1 / (speeds + rates @ gains)))

    rates = np.zeros(len(gains))
    while len(gains) and rates.sum() < _MOST_SHIFTS:
        best = min(rates + _RATE_STEP * np.eye(len(gains)), key=time_needed)
        if time_needed(best) >= time_needed(rates):
            break
        rates = best
    return rates
