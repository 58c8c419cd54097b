import numpy as np
import pytest

from hafvf_pymc.inference.chains import Chains


def normal(x):
    return -0.5 * float(x @ x), -x


def run(density=normal, cores=2, lengths=(600,)):
    with Chains(density, np.ones((3, 2)), [1, 2, 3], cores=cores, tune=100, most_draws=500) as run:
        for length in lengths:
            run.run_to(length, lambda _: None)
            assert [len(each) for each in run.points] == [length] * 3
        return np.array(run.points)[:, 100:], run.statistics(500)


def test_the_statistics_belong_to_the_draws():
    points, statistics = run()
    assert statistics["logp"].to_numpy() == pytest.approx(-0.5 * (points**2).sum(axis=-1))
    assert points.mean() == pytest.approx(0, abs=0.1)
    assert points.std() == pytest.approx(1, abs=0.07)


def test_turns_and_pauses_do_not_change_the_draws():
    assert np.array_equal(run(cores=1)[0], run(cores=3, lengths=(50, 230, 600))[0])


def test_a_density_that_is_nowhere_finite_is_an_error():
    with pytest.raises(RuntimeError):
        run(lambda x: (-np.inf, x))
