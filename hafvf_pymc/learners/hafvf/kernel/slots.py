"""Which options a trial updates, and with what.

Subjects see different options on the same trial. Each lane's updated options are gathered into
consecutive slots, so that the sweeps do no work for the others.
"""

from hafvf_pymc.learners.hafvf.kernel.belief import (
    Belief,
    Line,
    Outcome,
    connect,
    connect_pullback,
    forget,
    forget_pullback,
    predict,
    predict_pullback,
)
from hafvf_pymc.learners.hafvf.kernel.layout import (
    DELAYED,
    MIXED,
    OPTIMISTIC,
    Settings,
    lag_row,
    stability_row,
)
from hafvf_pymc.learners.hafvf.kernel.sweep import (
    G_LINE,
    G_OUTCOME,
    LAG,
    LINE,
    OPTION,
    OUTCOME,
    SLOT_SIZE,
)
from hafvf_pymc.learners.hafvf.kernel.weight import Pair, beta_moments
from hafvf_pymc.simd.cells import (
    Cells,
    accumulate,
    add,
    after,
    choose,
    clear,
    gather,
    read,
    scatter_add,
    write,
    zeros_like,
)
from hafvf_pymc.simd.lanes import Lanes, compiled, inlined, largest, like, where


@inlined
def phi_row(settings: Settings, option: int) -> int:
    return stability_row(settings) + (4 * option if settings.n_filters > 1 else 0)


@inlined
def _guess_weight(settings: Settings, state: Cells, option: int) -> tuple[Lanes, Pair]:
    """The u at which θ*(u) predicts an unseen outcome, and its gradient in φ."""
    phi = read(state, phi_row(settings, option), Pair)
    if settings.scheme != MIXED:
        return like(phi.first, 1.0 if settings.scheme == OPTIMISTIC else 0.0), zeros_like(phi)
    if settings.levels == 1:
        return phi.first, Pair(like(phi.first, 1.0), like(phi.first, 0.0))
    weight = beta_moments(phi)
    return weight.u, Pair(weight.u1, weight.u2)


@compiled
def fill_slots(
    settings: Settings, state: Cells, feedback: Cells, prior: Cells, slots: Cells
) -> int:
    """Fill the slots, and return how many the fullest lane uses."""
    n = settings.n_options
    guesses = settings.scheme >= OPTIMISTIC
    zero = like(state[0], 0.0)
    for j in range(n):
        option, lag, earlier, outcome = zero - 1.0, zero + 1.0, zero, Outcome(zero, zero)
        for k in range(n):
            updated = zero + 1.0 if guesses else feedback[2 * n + k]
            here = updated * (earlier == j)
            option = where(here, k, option)
            outcome = choose(here, Outcome(feedback[k], feedback[n + k]), outcome)
            if settings.scheme == DELAYED:
                lag = where(here, state[lag_row(settings) + k], lag)
            earlier += updated
        if largest(option) < 0.0:
            return j

        theta = gather(state, n, option, Belief)
        line = connect(theta, read(prior, 0, Belief))
        outcome = Outcome(where(option >= 0.0, outcome.mean - theta.mu, 0.0), outcome.variance)
        if guesses:
            guess = predict(forget(line, _guess_weight(settings, state, j)[0]))
            outcome = choose(feedback[2 * n + j], outcome, guess)
        slot = after(slots, j * SLOT_SIZE)
        clear(slot, SLOT_SIZE)
        write(slot, LINE, line)
        write(slot, OUTCOME, outcome)
        slot[LAG], slot[OPTION] = lag, option
    return n


@compiled
def fill_slots_pullback(
    settings: Settings,
    state: Cells,
    feedback: Cells,
    prior: Cells,
    slots: Cells,
    n_slots: int,
    g_state: Cells,
    g_feedback: Cells,
    g_prior: Cells,
) -> None:
    """Hand the cotangents in the slots back to the rows that the slots were filled from."""
    n = settings.n_options
    for j in range(n_slots):
        slot = after(slots, j * SLOT_SIZE)
        option = slot[OPTION]
        g_line, g_outcome = read(slot, G_LINE, Line), read(slot, G_OUTCOME, Outcome)
        if settings.scheme >= OPTIMISTIC:
            seen, line = feedback[2 * n + j], read(slot, LINE, Line)
            u, by_phi = _guess_weight(settings, state, j)
            g_guess = choose(seen, zeros_like(g_outcome), g_outcome)
            g_outcome = choose(seen, g_outcome, zeros_like(g_outcome))
            g_forgotten, g_u = forget_pullback(line, u, predict_pullback(forget(line, u), g_guess))
            g_line = add(g_line, g_forgotten)
            g_phi = Pair(g_u * by_phi.first, g_u * by_phi.second)
            accumulate(g_state, phi_row(settings, j), g_phi, Pair)

        theta = gather(state, n, option, Belief)
        g_theta, g_theta0 = connect_pullback(theta, read(prior, 0, Belief), g_line)
        g_theta = Belief(g_theta.mu - g_outcome.mean, g_theta.kappa, g_theta.alpha, g_theta.beta)
        scatter_add(g_state, n, option, g_theta, Belief)
        accumulate(g_prior, 0, g_theta0, Belief)
        for k in range(n):
            g_feedback[k] += where(option == k, g_outcome.mean, 0.0)
            g_feedback[n + k] += where(option == k, g_outcome.variance, 0.0)
