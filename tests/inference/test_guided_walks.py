"""Walks along thin sheets are exact, and learn of a sheet that a chain has strayed onto."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from small_posteriors import alone, assert_mean, hierarchy, normal

from hafvf_pymc.inference.guided.sheet import Sheet
from hafvf_pymc.inference.guided.walks import Walk, mend_walk

pytestmark = pytest.mark.xdist_group("delta")


def bent_sheet(values):
    """Thin in column 1, which follows a curve in the first and third."""
    curve = values[:, 0] + 0.2 * values[:, 2] ** 2
    return normal(values[:, 1], curve, 0.05) + normal(values[:, 3], 1.0, 0.5)


def test_a_sheet_flattens_a_bent_surface_and_keeps_volumes():
    rng = np.random.default_rng(0)
    points = rng.normal(0, 0.5, (600, 3))
    points[:, 1] = points[:, 0] + 0.3 * points[:, 2] ** 2 + rng.normal(0, 0.002, 600)
    sheet = Sheet.through(points, rng)
    flat = sheet.flattened(points)
    assert np.median(abs(flat[:, 0])) * sheet.thickness[0] < 0.05
    assert_allclose(sheet.bent(flat), points, atol=1e-9)
    slopes = [(sheet.flattened(points + 1e-7 * step) - flat) / 1e-7 for step in np.eye(3)]
    volumes = np.linalg.det(np.stack(slopes, axis=1))
    assert_allclose(abs(volumes), np.exp(-sheet.log_volume), rtol=1e-3)


def test_walks_on_a_thin_bent_sheet_against_importance_sampling():
    """The group is held, and the walk is tuned on draws that lack one end of the sheet."""
    group, rng = (
        replace(hierarchy(1, own=4, tied=1), of_learner=(0, 1, 2)),
        np.random.default_rng(0),
    )
    prior = group.prior_of_subjects(group.centre, 0)
    exact = rng.normal(size=(400_000, 5)) * [1, 0.05, 1, 1, 0]
    exact[:, 1] += exact[:, 0] + 0.2 * exact[:, 2] ** 2
    shares = special.softmax(normal(exact[:, 1], 0, 1) + normal(exact[:, 3], 1.0, 0.5))
    earlier = rng.choice(exact, 1500, p=shares)
    walk = Walk.among(earlier[earlier[:, 0] > -0.6], group, 0, 60, rng)

    def lazily(candidates, needed):
        found = bent_sheet(candidates)
        enough = found > needed
        return np.where(enough.cumsum() > enough, np.nan, found)

    values, draws = earlier[0], []
    found = bent_sheet(values[None])[0]
    for _ in range(800):
        values, found = walk.run(values, found, prior, lazily, rng)
        draws.append(values)
    draws = np.array(draws)
    assert found == bent_sheet(values[None])[0] and not draws[:, 4].any()
    for column, power in np.ndindex(4, 2):
        assert_mean(draws[None, :, column] ** (power + 1), shares @ exact[:, column] ** (power + 1))


def edges(points):
    """Column 1 on each of two sheets, which do not meet."""
    x, z = points[..., 0], points[..., 2]
    return 0.3 * z**2 + 0.5 * np.tanh(x) + 0.2, -0.9 - 0.1 * (z - x) ** 2


def two_sheets(values, needed=None):
    """The second is thinner, and has as much likelihood across it."""
    one, other = edges(values)
    return np.logaddexp(normal(values[:, 1], one, 0.01), normal(values[:, 1], other, 0.002))


def on_sheets(which, rng):
    points = rng.normal(size=(len(which), 3))
    points[:, 1] = rng.normal(np.choose(which, edges(points)), np.choose(which, (0.01, 0.002)))
    return points


def walked(walk, values, count, rng):
    prior, draws = alone(3, 1.0).prior_of_subjects(np.zeros(0), 0), []
    found = two_sheets(values[None])[0]
    for _ in range(count):
        values, found = walk.run(values, found, prior, two_sheets, rng)
        draws.append(values)
    return np.array(draws)


def test_walks_between_two_sheets_against_importance_sampling():
    """The walk is tuned on draws that are far too seldom on the second."""
    rng = np.random.default_rng(0)
    walk = Walk.among(on_sheets(1 * (rng.random(1500) < 0.1), rng), alone(3, 1.0), 0, 32, rng)
    draws, exact = walked(walk, walk.places[0], 1500, rng), on_sheets(np.arange(400_000) % 2, rng)
    shares = special.softmax(normal(exact[:, 1], 0, 1))
    assert_mean(draws[None, :, 1] < -0.6, shares @ (exact[:, 1] < -0.6))
    for column, power in np.ndindex(3, 2):
        assert_mean(draws[None, :, column] ** (power + 1), shares @ exact[:, column] ** (power + 1))


def test_a_chain_that_crawls_on_an_unknown_sheet_has_its_walk_mended():
    rng, group = np.random.default_rng(0), alone(3, 1.0)
    known, strayed = on_sheets(np.zeros(1500, int), rng), on_sheets(np.ones(1, int), rng)[0]
    walk = Walk.among(known, group, 0, 32, rng)
    likelihood = SimpleNamespace(of_subject=lambda _, candidates: two_sheets(candidates))

    def mended(*chains):
        values = np.array(chains)[:, :, None]
        return mend_walk(walk, group, (np.zeros((*values.shape[:2], 0)), values), likelihood, rng)

    brisk = [walked(walk, start, 30, rng) for start in known[:2]]
    assert mended(*brisk) is walk
    new = mended(brisk[0], rng.normal(strayed, 0.001, (30, 3)))
    before, after = (
        np.diff(walked(each, strayed, 100, rng)[:, 1] < -0.6).sum() for each in (walk, new)
    )
    assert after > max(20, 4 * before)
