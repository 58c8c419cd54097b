"""The correlations between subjects' values, as a table."""

import numpy as np
import pandas as pd

from hafvf_pymc.errors import InputError
from hafvf_pymc.model import names
from hafvf_pymc.posterior.record import Posterior
from hafvf_pymc.posterior.summary import summarise


def correlations(fit: Posterior, prob: float) -> pd.DataFrame:
    joint = fit.model.hierarchy.correlations
    if not joint:
        raise InputError(
            "This model has no correlations. Fit one with hv.Model(..., correlated=True), or with "
            "a list of the parameters to correlate."
        )
    rows = [f"{names.CORRELATION}[{pair}]" for pair in joint.pair_labels]
    labels = np.array([each.label for each in joint.members])
    index = pd.MultiIndex.from_arrays(list(labels[joint.pairs]), names=["first", "second"])
    return summarise(fit, "group", prob).loc[rows].set_axis(index)
