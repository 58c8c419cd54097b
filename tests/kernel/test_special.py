"""The special functions against mpmath, on NumPy arrays and in SIMD lanes."""

import mpmath
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from hafvf_pymc.responses.largest_draw import normal_cdf
from hafvf_pymc.simd.cells import aligned_cells, numbers
from hafvf_pymc.simd.lanes import DRAFT_WIDTH, WIDTH, inlined
from hafvf_pymc.simd.special import digamma, exp, log, log_gamma, polygamma

POSITIVE = np.concatenate([np.geomspace(1e-8, 1e12, 61), np.linspace(0.05, 12, 67)])
WIDE = np.concatenate([np.geomspace(1e-300, 1e300, 60), [0.5, 1, 2**0.5, 2], 1 + POSITIVE[:16]])

# By position in the result of `evaluate`: the reference, the points, and the error allowed.
FUNCTIONS = {
    "log": (mpmath.log, WIDE, {"rtol": 2e-15}),
    "exp": (mpmath.exp, np.linspace(-700, 708, 200), {"rtol": 2e-13}),
    "log_gamma": (mpmath.loggamma, POSITIVE, {"rtol": 1e-13, "atol": 1e-11}),
    "digamma": (mpmath.digamma, POSITIVE, {"rtol": 1e-13, "atol": 1e-11}),
    "d1": (lambda x: mpmath.psi(1, x), POSITIVE, {"rtol": 1e-12}),
    "d2": (lambda x: mpmath.psi(2, x), POSITIVE, {"rtol": 5e-12}),
    "d3": (lambda x: mpmath.psi(3, x), POSITIVE, {"rtol": 2e-11}),
    "normal_cdf": (mpmath.ncdf, np.linspace(-12, 12, 200), {"rtol": 0, "atol": 1e-9}),
}


@inlined
def evaluate(x):
    parts = polygamma(x)
    return log(x), exp(x), log_gamma(x), digamma(x), parts.d1, parts.d2, parts.d3, normal_cdf(x)[0]


@numba.njit(error_model="numpy")
def _in_lanes(index, points, memory):
    cells, result = aligned_cells(memory), np.empty(len(points))
    for start in range(0, len(points), WIDTH):
        for lane in range(WIDTH):
            numbers(cells)[lane] = points[min(start + lane, len(points) - 1)]
        cells[0] = evaluate(cells[0])[index]
        for lane in range(min(WIDTH, len(points) - start)):
            result[start + lane] = numbers(cells)[lane]
    return result


def in_lanes(index, points):
    return _in_lanes(index, points, np.empty(2 * WIDTH))


def on_arrays(index, points):
    with np.errstate(all="ignore"):  # the other functions may be out of their range
        return evaluate(points)[index]


@pytest.mark.parametrize("run", [on_arrays, in_lanes])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_against_mpmath(name, run):
    reference, points, tolerance = FUNCTIONS[name]
    with mpmath.workdps(30):
        expected = [float(reference(x)) for x in points]
    assert_allclose(run(list(FUNCTIONS).index(name), points), expected, **tolerance)


@pytest.mark.parametrize("run", [on_arrays, in_lanes])
def test_invalid_arguments_stay_visible(run):
    assert not np.isfinite(run(0, np.array([0.0, -1.0, np.inf, np.nan]))).any()
    for index in range(len(FUNCTIONS)):
        assert np.isnan(run(index, np.array([np.nan]))).all()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_in_singles_against_mpmath(name):
    points = np.geomspace(1e-3, 1e5, 100) if name != "exp" else np.linspace(-40, 80, 100)
    points = points.astype(np.float32).astype(float)
    found = _in_lanes(list(FUNCTIONS).index(name), points, np.empty(2 * DRAFT_WIDTH, np.float32))
    expected = [float(FUNCTIONS[name][0](x)) for x in points]
    assert_allclose(found, expected, rtol=2e-5, atol=2e-6 * (name in ("log_gamma", "digamma")))
