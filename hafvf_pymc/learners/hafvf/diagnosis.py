"""Whether a fixed number of sweeps gives the same filter as sweeps that run to the end."""

import math
from collections.abc import Callable, Iterator

from hafvf_pymc.core.findings import Finding
from hafvf_pymc.errors import InputError
from hafvf_pymc.learners.base import Learner, Replay

_LARGE_GAP = 0.1  # outcome sds


def distance_from_fixed_point(
    fitted: Learner, converged: Learner, replay: Callable[[Learner], Replay]
) -> dict[str, float]:
    """How beliefs and the likelihood change at the posterior mean if the sweeps run to the end."""
    try:
        short, full = replay(fitted), replay(converged)
    except InputError:
        return {"sweeps_value_gap_max": math.nan}
    value, weight = (
        abs(short.trajectories[name] - full.trajectories[name])
        for name in ("value_after", "expected_w")
    )
    return {
        "sweeps_value_gap_mean": float(value.mean() / short.outcome_scale),
        "sweeps_value_gap_max": float(value.max() / short.outcome_scale),
        "sweeps_weight_gap_max": float(weight.max()),
        "sweeps_log_likelihood_gap": float(full.log_likelihood - short.log_likelihood),
    }


def sweeps_finding(gap: dict[str, float]) -> Iterator[Finding]:
    advice = (
        "A sweep is one revision of beliefs within a trial. The fit describes the filter with a "
        "fixed number of them; say so when you report it."
    )
    if math.isnan(largest := gap["sweeps_value_gap_max"]):
        yield Finding(False, "the sweeps have no fixed point at the posterior mean", advice)
        return
    yield Finding(
        False,
        "at the posterior mean, running the sweeps to their fixed point moves beliefs by "
        f"{gap['sweeps_value_gap_mean']:.1g} outcome sds on average and {largest:.1g} at most, and "
        f"the log-likelihood by {gap['sweeps_log_likelihood_gap']:+z.2f}",
        advice if largest > _LARGE_GAP else "The two are practically the same filter.",
    )
