import numpy as np
import pytest

from hafvf_pymc.inference.normal_fit import fit_normal


@pytest.mark.parametrize("draws", [3, 50])
def test_a_subject_who_never_moved_has_no_curvature_and_leaves_the_others_exact(draws):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2, draws, 2))  # an own column, and a tied one
    points[1, :, 0] = 0.809
    curvature, pull = np.array([[3.0, 0.5]]), 2.0
    slopes = pull - points @ curvature.T
    slopes[1] += 5 * np.sin(3 * points[1, :, 1:])  # no straight line in the tied column

    found, pulls = fit_normal(points, slopes)

    np.testing.assert_allclose(found[0], curvature, rtol=1e-6)
    np.testing.assert_allclose(pulls[0], pull, rtol=1e-6)
    assert found[1, 0, 0] == 0 and abs(pulls[1, 0]) < 100
