"""One trial of the filter, from state to state, and its pullback."""

from typing import Any, NamedTuple

from hafvf_pymc.learners.hafvf.kernel.belief import (
    Belief,
    Line,
    Outcome,
    forget,
    forget_pullback,
    log_evidence,
    observe,
    observe_pullback,
    shape_terms,
    slopes,
)
from hafvf_pymc.learners.hafvf.kernel.layout import (
    DELAYED,
    PHI0,
    UNTIL_CONVERGED,
    Settings,
    lag_row,
    read_settings,
    stability_row,
    state_rows,
)
from hafvf_pymc.learners.hafvf.kernel.slots import fill_slots, fill_slots_pullback
from hafvf_pymc.learners.hafvf.kernel.sweep import (
    FILTER_TAPE,
    G_LINE,
    G_OUTCOME,
    LAG,
    LINE,
    MAX_SWEEPS,
    OPTION,
    OUTCOME,
    SLOT_SIZE,
    SLOT_TAPE,
    Stability,
    fixed_point,
    run_sweeps,
    run_sweeps_pullback,
)
from hafvf_pymc.learners.hafvf.kernel.weight import Pair, mean_weight, moments, normaliser
from hafvf_pymc.simd.cells import (
    Cells,
    accumulate,
    after,
    clear,
    copy,
    gather,
    read,
    scatter,
    scatter_add,
    take,
)
from hafvf_pymc.simd.driver import Kernel
from hafvf_pymc.simd.lanes import Lanes, compiled, inlined, like, spread, where


def workspace(settings: Settings) -> int:
    """The cells that a step needs for its slots and its tape."""
    tape = max(settings.sweeps, 0) * (FILTER_TAPE + settings.n_options * SLOT_TAPE)
    return settings.n_options * SLOT_SIZE + tape


@inlined
def _owner(settings: Settings, slot: Cells) -> Lanes:
    """The filter that a slot belongs to, or −1."""
    return slot[OPTION] if settings.n_filters > 1 else where(slot[OPTION] < 0.0, -1.0, 0.0)


@inlined
def _final_weight(levels: int, now: Stability, lag: Lanes) -> tuple[Lanes, Lanes, Pair]:
    """u, V and the gradient of u in φ."""
    phi = Pair(now.phi1, now.phi2)
    if levels == 1:
        u, by_phi = mean_weight(levels, phi, lag, normaliser(phi))
        return u, like(u, 0.0), by_phi
    weight = moments(phi, lag)
    return weight.u, weight.v, Pair(weight.u1, weight.u2)


@compiled
def _step(
    numbers: Any, state: Cells, feedback: Cells, prior: Cells, out: Cells, work: Cells
) -> bool:
    settings = read_settings(numbers)
    n, n_filters, _, levels, sweeps = settings
    copy(state, out, state_rows(settings))
    if settings.scheme == DELAYED:
        for k in range(n):
            lag = state[lag_row(settings) + k]
            out[lag_row(settings) + k] = where(feedback[2 * n + k], 1.0, lag + 1.0)

    n_slots = fill_slots(settings, state, feedback, prior, work)
    group = 1 if n_filters > 1 else max(n_slots, 1)
    phi0 = read(prior, PHI0, Pair)
    for first in range(0, n_slots, group):
        slots = after(work, first * SLOT_SIZE)
        owner = _owner(settings, slots)
        now = gather(after(state, stability_row(settings)), n_filters, owner, Stability)
        if sweeps == UNTIL_CONVERGED:
            now, converged = fixed_point(levels, now, phi0, slots, group)
            if not converged:
                return False
        else:
            now = run_sweeps(levels, sweeps, now, phi0, slots, group, None)
        scatter(after(out, stability_row(settings)), n_filters, owner, now, Stability)

        for j in range(group):
            slot = after(slots, j * SLOT_SIZE)
            u = _final_weight(levels, now, slot[LAG])[0]
            new = observe(forget(read(slot, LINE, Line), u), read(slot, OUTCOME, Outcome))
            mu = gather(state, n, slot[OPTION], Belief).mu + new.mu
            scatter(out, n, slot[OPTION], Belief(mu, new.kappa, new.alpha, new.beta), Belief)
    return True


@compiled
def _step_pullback(
    numbers: Any,
    state: Cells,
    feedback: Cells,
    prior: Cells,
    g_out: Cells,
    g_state: Cells,
    g_feedback: Cells,
    g_prior: Cells,
    work: Cells,
) -> None:
    settings = read_settings(numbers)
    n, n_filters, _, levels, sweeps = settings
    copy(g_out, g_state, lag_row(settings))
    g_stability = after(g_state, stability_row(settings))

    n_slots = fill_slots(settings, state, feedback, prior, work)
    group = 1 if n_filters > 1 else max(n_slots, 1)
    phi0, tape = read(prior, PHI0, Pair), after(work, n * SLOT_SIZE)
    zero = spread(0.0)
    for first in range(0, n_slots, group):
        slots = after(work, first * SLOT_SIZE)
        owner = _owner(settings, slots)
        before = gather(after(state, stability_row(settings)), n_filters, owner, Stability)
        now = run_sweeps(levels, sweeps, before, phi0, slots, group, tape)

        g = take(g_stability, n_filters, owner, Stability)
        for j in range(group):
            slot = after(slots, j * SLOT_SIZE)
            line, outcome = read(slot, LINE, Line), read(slot, OUTCOME, Outcome)
            u, _, by_phi = _final_weight(levels, now, slot[LAG])
            g_new = take(g_state, n, slot[OPTION], Belief)
            scatter_add(g_state, n, slot[OPTION], Belief(g_new.mu, zero, zero, zero), Belief)
            g_star, g_outcome = observe_pullback(forget(line, u), outcome, g_new)
            g_line, g_u = forget_pullback(line, u, g_star)
            accumulate(slot, G_LINE, g_line, Line)
            accumulate(slot, G_OUTCOME, g_outcome, Outcome)
            g = Stability(g.phi1 + g_u * by_phi.first, g.phi2 + g_u * by_phi.second, g.psi1, g.psi2)

        g, g_phi0 = run_sweeps_pullback(levels, sweeps, before, phi0, slots, group, tape, g)
        scatter_add(g_stability, n_filters, owner, g, Stability)
        accumulate(g_prior, PHI0, g_phi0, Pair)
    fill_slots_pullback(
        settings, state, feedback, prior, work, n_slots, g_state, g_feedback, g_prior
    )


STEP = Kernel("step", _step, _step_pullback)
CONVERGED_STEP = Kernel(
    "step",
    _step,
    no_gradient="sweeps=None has no gradient, as the fixed point can jump between two optima after "
    "a surprise. Fit it with the default method and sampler, which need none, or use a fixed "
    "number of sweeps, such as the default 6.",
    failure=f"The sweeps found no fixed point in {MAX_SWEEPS} steps. Use a fixed number of "
    "sweeps, such as sweeps=6, or a less extreme alpha0 and beta0.",
)


class Update(NamedTuple):
    """How an option was updated on a trial. All zero if it was not."""

    updated: Lanes
    weight: Lanes  # u
    error: Lanes  # x − μ
    bound: Lanes  # the option's term of F


@compiled
def _explain(numbers: Any, states: Cells, _: Cells, prior: Cells, out: Cells, work: Cells) -> bool:
    """Each option's `Update`, from the states before and after a trial, and its feedback."""
    settings = read_settings(numbers)
    feedback = after(states, 2 * state_rows(settings))
    clear(out, 4 * settings.n_options)
    stability = after(states, state_rows(settings) + stability_row(settings))
    for j in range(fill_slots(settings, states, feedback, prior, work)):
        slot = after(work, j * SLOT_SIZE)
        now = gather(stability, settings.n_filters, _owner(settings, slot), Stability)
        u, v, _ = _final_weight(settings.levels, now, slot[LAG])
        line, outcome = read(slot, LINE, Line), read(slot, OUTCOME, Outcome)
        star = forget(line, u)
        plus = observe(star, outcome)
        spread_cost = v * slopes(line, star, plus, v, shape_terms(star, plus)).variance
        bound = log_evidence(star, plus) + spread_cost
        update = Update(spread(1.0), u, outcome.mean, bound)
        scatter(out, settings.n_options, slot[OPTION], update, Update)
    return True


EXPLAIN = Kernel(
    "explain",
    _explain,
    no_gradient="The bound and the delta-rule quantities have no gradient. Build the likelihood "
    "on `value`, `uncertainty`, `predictive_variance` or the state.",
)
