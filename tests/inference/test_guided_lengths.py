"""How long proposals should be, on chains whose accepted moves have a known correlation."""

import numpy as np
import pytest

from hafvf_pymc.inference.guided.chain import DRAW_STATISTICS, Draw
from hafvf_pymc.inference.guided.tuning import useful_lengthening


def chains(correlations, share_accepted):
    rng, rho = np.random.default_rng(0), np.array(correlations)
    accepted = rng.random((200, 200, 1)) < share_accepted
    common = rng.normal(size=(200, 200, len(rho)))
    for i in range(1, 200):
        moved = rho * common[:, i - 1] + np.sqrt(1 - rho**2) * common[:, i]
        common[:, i] = np.where(accepted[:, i], moved, common[:, i - 1])
    return Draw(common, None, None, accepted * (np.array(DRAW_STATISTICS) == "accepted"))


@pytest.mark.parametrize("share_accepted", [0.3, 1.0])
@pytest.mark.parametrize(("slowest", "factor"), [(0.0, 1), (0.1 ** (1 / 8), 8)])
def test_the_slowest_value_decides_whatever_is_refused(slowest, factor, share_accepted):
    found = useful_lengthening(chains([0.0, slowest], share_accepted))
    assert found == pytest.approx(factor, rel=0.1)


@pytest.mark.filterwarnings("error")
def test_nothing_is_known_if_all_were_refused():
    assert useful_lengthening(chains([0.0], 0.0)) == np.inf
