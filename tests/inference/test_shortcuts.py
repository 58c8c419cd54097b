"""The faster stand-ins for libraries' code give what that code gives."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose, assert_array_equal

from hafvf_pymc.inference.guided.entry import generator_at, random_entry_point
from hafvf_pymc.posterior.summary import convergence


@random_entry_point
def draw(rng):
    """One number through each of the generator's three functions."""
    rng = generator_at(rng)
    return rng.random(), rng.standard_normal(), rng.random(dtype=np.float32)


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937])
def test_a_generator_passed_by_address_draws_as_in_numpy(bits):
    ours, plain = (np.random.Generator(bits(3)) for _ in range(2))
    for _ in range(5):
        expected = plain.random(), plain.standard_normal(), plain.random(dtype=np.float32)
        assert_array_equal(draw(ours), expected)
    assert ours.random() == plain.random()


@pytest.mark.parametrize("length", [4, 101])
def test_r_hat_and_ess_are_those_of_arviz(length):
    draws = np.random.default_rng(0).normal(size=(4, 3, length)).cumsum(axis=-1)
    draws[1] = draws[1].round()  # ties, as refused proposals leave
    draws[2, 0], draws[3, 1, 1] = 0.0, np.nan
    found = convergence(draws)
    assert_allclose(found["r_hat"], array_stats.rhat(draws))
    assert_allclose(found["ess_bulk"], array_stats.ess(draws, method="bulk"))
