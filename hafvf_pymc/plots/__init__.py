"""Plots of a fit against behaviour.

Each returns a matplotlib figure, whose `table` holds the numbers that it shows. See docs/checks.md.
"""

from hafvf_pymc.plots.contrasts import effects
from hafvf_pymc.plots.parameters import estimates, prior_posterior
from hafvf_pymc.plots.predictive import (
    calibration,
    change_curve,
    learning_curve,
    rt_quantiles,
    statistic,
    stay_probability,
    update_curve,
)
from hafvf_pymc.plots.time_courses import trajectories

__all__ = [
    "calibration",
    "change_curve",
    "effects",
    "estimates",
    "learning_curve",
    "prior_posterior",
    "rt_quantiles",
    "statistic",
    "stay_probability",
    "trajectories",
    "update_curve",
]
