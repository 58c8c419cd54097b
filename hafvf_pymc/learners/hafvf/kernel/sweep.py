"""The sweeps of one trial, which move φ and ψ of one filter, and their pullback.

The options that the filter updates sit in consecutive slots. Given a tape, the forward pass
records there what is costly to compute again; given None, the compiler drops that work.
"""

from typing import NamedTuple

from hafvf_pymc.learners.hafvf.kernel.belief import (
    Line,
    Outcome,
    ShapeTerms,
    Slopes,
    forget,
    forget_pullback,
    observe,
    observe_pullback,
    shape_terms,
    slopes,
    slopes_pullback,
)
from hafvf_pymc.learners.hafvf.kernel.stability import (
    CarryTerms,
    Fisher,
    carry_slopes,
    carry_slopes_pullback,
    carry_terms,
    damped_step,
    inverse_fisher,
    natural_gradient,
    natural_gradient_pullback,
)
from hafvf_pymc.learners.hafvf.kernel.weight import (
    Moments,
    Pair,
    beta_moments,
    force,
    force_pullback,
    moments,
)
from hafvf_pymc.simd.cells import Cells, accumulate, add, after, choose, read, write, zeros_like
from hafvf_pymc.simd.lanes import Lanes, compiled, inlined, largest, spread, where

TOLERANCE = 1e-10
MAX_SWEEPS = 20_000
_NEAR, _LONGEST = 0.05, 6.0  # the |r| from which steps may be longer, and by what factor at most


class Stability(NamedTuple):
    """With two levels `psi1` is the constant c; with one, `phi1` is the constant w."""

    phi1: Lanes
    phi2: Lanes
    psi1: Lanes
    psi2: Lanes


def _offsets(*records: type) -> list[int]:
    """Where each of several consecutive records starts, then where the last ends."""
    sizes = [len(record._fields) for record in records]  # type: ignore[attr-defined]
    return [sum(sizes[:i]) for i in range(len(sizes) + 1)]


# A slot: an option's line and outcome, their cotangents, its lag, and its index or −1.
LINE, OUTCOME, G_LINE, G_OUTCOME, LAG = _offsets(Line, Outcome, Line, Outcome)
OPTION, SLOT_SIZE = LAG + 1, LAG + 2

# One sweep's tape: a part for the filter, then a part for each slot.
_NOW, _TARGET, _PHI_FISHER, _PHI_FORCE, _PSI_FISHER, _FIRST, _SECOND, _SUM, FILTER_TAPE = _offsets(
    Stability, Stability, Fisher, Pair, Fisher, CarryTerms, CarryTerms, CarryTerms
)
_MOMENTS, _SHAPE, SLOT_TAPE = _offsets(Moments, ShapeTerms)


@inlined
def _record(tape: Cells, offset: int, record: object) -> None:
    if tape is not None:
        write(tape, offset, record)


@inlined
def _option_force(phi: Pair, slot: Cells, tape: Cells, at: int) -> Pair:
    """One option's part of the gradient of the bound in φ."""
    line = read(slot, LINE, Line)
    weight = moments(phi, slot[LAG])
    star = forget(line, weight.u)
    plus = observe(star, read(slot, OUTCOME, Outcome))
    terms = shape_terms(star, plus)
    _record(tape, at + _MOMENTS, weight)
    _record(tape, at + _SHAPE, terms)
    part = force(weight, slopes(line, star, plus, weight.v, terms))
    return choose(slot[OPTION] >= 0.0, part, zeros_like(part))


@inlined
def _option_force_pullback(slot: Cells, tape: Cells, g: Pair) -> Pair:
    """Add to the slot's cotangents, and return that of φ."""
    g = choose(slot[OPTION] >= 0.0, g, zeros_like(g))
    line, outcome = read(slot, LINE, Line), read(slot, OUTCOME, Outcome)
    weight, terms = read(tape, _MOMENTS, Moments), read(tape, _SHAPE, ShapeTerms)
    star = forget(line, weight.u)
    plus = observe(star, outcome)
    g_phi, g_slopes = force_pullback(weight, slopes(line, star, plus, weight.v, terms), g)
    g_line, g_star, g_plus, g_v = slopes_pullback(line, star, plus, weight.v, terms, g_slopes)
    g_observed, g_outcome = observe_pullback(star, outcome, g_plus)
    g_forgotten, g_u = forget_pullback(line, weight.u, add(g_star, g_observed))
    accumulate(slot, G_LINE, add(g_line, g_forgotten), Line)
    accumulate(slot, G_OUTCOME, g_outcome, Outcome)
    return add(g_phi, force(weight, Slopes(g_u, g_v)))


@inlined
def _carry(d: Pair, variance: Lanes, a: CarryTerms, b: CarryTerms, s: CarryTerms) -> Slopes:
    first, second = carry_slopes(d.first, variance, a), carry_slopes(d.second, variance, b)
    both = carry_slopes(d.first + d.second, variance, s)
    return Slopes(
        first.mean + second.mean - both.mean, first.variance + second.variance - both.variance
    )


@inlined
def _targets(
    levels: int,
    now: Stability,
    before: Stability,
    phi0: Pair,
    slots: Cells,
    n_slots: int,
    tape: Cells,
    at: int,
) -> Stability:
    """Where one step of message passing would take φ and ψ."""
    phi, psi = Pair(now.phi1, now.phi2), Pair(now.psi1, now.psi2)
    d = Pair(before.phi1 - phi0.first, before.phi2 - phi0.second)
    total = zeros_like(phi)
    for j in range(n_slots):
        slot_at = at + FILTER_TAPE + j * SLOT_TAPE
        total = add(total, _option_force(phi, after(slots, j * SLOT_SIZE), tape, slot_at))
    _record(tape, at + _PHI_FORCE, total)

    # The Fisher matrix stands in both branches so that it shares polygammas with `carry_terms`.
    if levels == 2:
        fisher = inverse_fisher(phi)
        star = Pair(phi0.first + psi.first * d.first, phi0.second + psi.first * d.second)
        psi_move = zeros_like(psi)
    else:
        fisher = inverse_fisher(phi)
        carry = beta_moments(psi)
        star = Pair(phi0.first + carry.u * d.first, phi0.second + carry.u * d.second)
        a, b = carry_terms(phi.first, star.first), carry_terms(phi.second, star.second)
        s = carry_terms(phi.first + phi.second, star.first + star.second)
        psi_fisher = inverse_fisher(psi)
        psi_move = natural_gradient(psi_fisher, force(carry, _carry(d, carry.v, a, b, s)))
        _record(tape, at + _FIRST, a)
        _record(tape, at + _SECOND, b)
        _record(tape, at + _SUM, s)
        _record(tape, at + _PSI_FISHER, psi_fisher)
    _record(tape, at + _PHI_FISHER, fisher)
    phi_target = add(star, natural_gradient(fisher, total))
    return Stability(
        phi_target.first,
        phi_target.second,
        before.psi1 + psi_move.first,
        before.psi2 + psi_move.second,
    )


@inlined
def _targets_pullback(
    levels: int, d: Pair, slots: Cells, n_slots: int, tape: Cells, g: Stability
) -> tuple[Stability, Stability, Pair]:
    """The cotangents of the current values, of those before the trial, and of φ0."""
    now = read(tape, _NOW, Stability)
    g_star = Pair(g.phi1, g.phi2)
    g_phi, g_total = natural_gradient_pullback(
        read(tape, _PHI_FISHER, Fisher), read(tape, _PHI_FORCE, Pair), g_star
    )
    for j in range(n_slots):
        slot_tape = after(tape, FILTER_TAPE + j * SLOT_TAPE)
        g_phi = add(g_phi, _option_force_pullback(after(slots, j * SLOT_SIZE), slot_tape, g_total))

    if levels == 2:
        c, g_d = now.psi1, zeros_like(d)
        g_psi = Pair(g_star.first * d.first + g_star.second * d.second, spread(0.0))
    else:
        carry = beta_moments(Pair(now.psi1, now.psi2))
        a, b = read(tape, _FIRST, CarryTerms), read(tape, _SECOND, CarryTerms)
        s = read(tape, _SUM, CarryTerms)
        carried = _carry(d, carry.v, a, b, s)
        g_psi, g_force = natural_gradient_pullback(
            read(tape, _PSI_FISHER, Fisher), force(carry, carried), Pair(g.psi1, g.psi2)
        )
        g_bend, g_slopes = force_pullback(carry, carried, g_force)
        d_a, w_a, phi_a, star_a = carry_slopes_pullback(d.first, carry.v, a, g_slopes)
        d_b, w_b, phi_b, star_b = carry_slopes_pullback(d.second, carry.v, b, g_slopes)
        d_s, w_s, phi_s, star_s = carry_slopes_pullback(d.first + d.second, carry.v, s, g_slopes)
        c, g_d = carry.u, Pair(d_a - d_s, d_b - d_s)
        g_phi = add(g_phi, Pair(phi_a - phi_s, phi_b - phi_s))
        g_star = add(g_star, Pair(star_a - star_s, star_b - star_s))
        g_c = g_star.first * d.first + g_star.second * d.second
        g_psi = add(add(g_psi, g_bend), force(carry, Slopes(g_c, w_a + w_b - w_s)))
    g_d = Pair(g_d.first + c * g_star.first, g_d.second + c * g_star.second)
    return (
        Stability(g_phi.first, g_phi.second, g_psi.first, g_psi.second),
        Stability(g_d.first, g_d.second, g.psi1, g.psi2),
        Pair(g_star.first - g_d.first, g_star.second - g_d.second),
    )


@inlined
def _advance(now: Stability, target: Stability) -> Stability:
    return Stability(
        damped_step(now.phi1, target.phi1)[0],
        damped_step(now.phi2, target.phi2)[0],
        damped_step(now.psi1, target.psi1)[0],
        damped_step(now.psi2, target.psi2)[0],
    )


@inlined
def _advance_pullback(
    now: Stability, target: Stability, g: Stability
) -> tuple[Stability, Stability]:
    a, b = damped_step(now.phi1, target.phi1)[1], damped_step(now.phi2, target.phi2)[1]
    c, d = damped_step(now.psi1, target.psi1)[1], damped_step(now.psi2, target.psi2)[1]
    return (
        Stability(g.phi1 * a.first, g.phi2 * b.first, g.psi1 * c.first, g.psi2 * d.first),
        Stability(g.phi1 * a.second, g.phi2 * b.second, g.psi1 * c.second, g.psi2 * d.second),
    )


@compiled
def run_sweeps(
    levels: int, sweeps: int, before: Stability, phi0: Pair, slots: Cells, n_slots: int, tape: Cells
) -> Stability:
    now = before
    for sweep in range(sweeps):
        at = sweep * (FILTER_TAPE + n_slots * SLOT_TAPE)
        target = _targets(levels, now, before, phi0, slots, n_slots, tape, at)
        _record(tape, at + _NOW, now)
        _record(tape, at + _TARGET, target)
        now = _advance(now, target)
    return now


@compiled
def run_sweeps_pullback(
    levels: int,
    sweeps: int,
    before: Stability,
    phi0: Pair,
    slots: Cells,
    n_slots: int,
    tape: Cells,
    g: Stability,
) -> tuple[Stability, Pair]:
    """The cotangents of `before` and φ0. Those of the options are added to their slots."""
    d = Pair(before.phi1 - phi0.first, before.phi2 - phi0.second)
    g_before, g_phi0 = zeros_like(before), zeros_like(phi0)
    for sweep in range(sweeps - 1, -1, -1):
        part = after(tape, sweep * (FILTER_TAPE + n_slots * SLOT_TAPE))
        now, target = read(part, _NOW, Stability), read(part, _TARGET, Stability)
        g_now, g_target = _advance_pullback(now, target, g)
        by_now, by_before, by_phi0 = _targets_pullback(levels, d, slots, n_slots, part, g_target)
        g, g_before, g_phi0 = add(g_now, by_now), add(g_before, by_before), add(g_phi0, by_phi0)
    return add(g, g_before), g_phi0


@compiled
def fixed_point(
    levels: int, before: Stability, phi0: Pair, slots: Cells, n_slots: int
) -> tuple[Stability, bool]:
    """Sweep until every |r| is below the tolerance, and say whether that happened.

    After long lags the plain step can cycle, so it is halved whenever r turns round. Near the end
    it is slow, so there the last change in r sets its length (Barzilai & Borwein 1988). That is
    never negative, so the search still ends on a peak and not between two.
    """
    now, last, length, share = before, zeros_like(before), spread(1.0), spread(0.0)
    for _ in range(MAX_SWEEPS):
        target = _targets(levels, now, before, phi0, slots, n_slots, None, 0)
        r = Stability(
            target.phi1 / now.phi1 - 1.0,
            target.phi2 / now.phi2 - 1.0,
            target.psi1 / now.psi1 - 1.0,
            target.psi2 / now.psi2 - 1.0,
        )
        settled, agreement = spread(1.0), spread(0.0)
        size = fall = change = spread(0.0)
        for i in range(4):
            settled *= abs(r[i]) < TOLERANCE
            agreement += r[i] * last[i]
            size += last[i] * last[i]
            fall += last[i] * (last[i] - r[i])
            change += (last[i] - r[i]) * (last[i] - r[i])
        moving = (slots[OPTION] >= 0.0) * (1.0 - settled)
        if largest(moving) == 0.0:
            return now, True
        # Growing back keeps a few early turns from stalling the rest of the search.
        length = where(agreement < 0.0, 0.5 * length, where(length < 0.9, 1.1 * length, 1.0))
        full = _advance(now, target)
        secant = share * fall / change
        secant = where(secant > _LONGEST, _LONGEST, secant)
        share = moving * where((size < _NEAR * _NEAR) * (fall > 0.0), secant, length)
        now = Stability(
            now.phi1 + share * (full.phi1 - now.phi1),
            now.phi2 + share * (full.phi2 - now.phi2),
            now.psi1 + share * (full.psi1 - now.psi1),
            now.psi2 + share * (full.psi2 - now.psi2),
        )
        last = r
    return now, False
