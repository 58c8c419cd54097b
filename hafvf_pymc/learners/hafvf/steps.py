"""The filter in PyTensor: its state, its step and its read-outs, as calls of the kernels."""

from collections.abc import Mapping

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, FunctionGraph, node_rewriter
from pytensor.tensor.rewriting.basic import register_specialize

from hafvf_pymc.core.units import Unit
from hafvf_pymc.learners.base import Feedback, Learner, Tensor, Tensors, Transition
from hafvf_pymc.learners.hafvf.kernel import layout
from hafvf_pymc.learners.hafvf.kernel.readout import READ_OUT
from hafvf_pymc.learners.hafvf.kernel.step import CONVERGED_STEP, EXPLAIN, STEP, workspace
from hafvf_pymc.simd.op import KernelOp

_TINY = 1e-30  # the damped step divides by each number, and c may be zero


@register_specialize
@node_rewriter([KernelOp])
def hafvf_read_out_once(graph: FunctionGraph, node: Apply) -> list[Tensor] | None:
    """If a graph also reads the variances, it takes the means from that same pass."""
    if node.op.kernel == READ_OUT and not node.op.settings[-1]:
        full = KernelOp(READ_OUT, (*node.op.settings[:-1], 1), 3 * node.op.rows)
        for other, _ in graph.clients[node.inputs[0]]:
            if other.op == full and other.inputs == node.inputs:
                return [other.outputs[0][..., : node.op.rows, :]]
    return None


class FilterSteps(Learner):
    """The part of `HAFVF` that works on tensors. `HAFVF` gives it these options."""

    unobserved: str
    stability: str
    levels: int
    sweeps: int | None

    @property
    def guesses(self) -> bool:
        """Whether unseen options are updated with a predicted outcome."""
        return self.unobserved not in ("frozen", "delayed")

    @property
    def _drafts(self) -> bool:
        """Singles save time only in sweeps, and cannot reach the fixed point's tolerance."""
        return self.levels > 1 and self.sweeps is not None

    def pack(self, p: Tensors) -> Tensors:
        """The rows of θ0, φ0 and ψ0. The constants w and c take the first place of their pair."""
        one = pt.ones_like(p["mu0"])
        phi = [p["w"], one] if self.levels == 1 else [p["phi0_1"], p["phi0_2"]]
        psi = [p["psi0_1"], p["psi0_2"]] if self.levels == 3 else [p.get("c", one) + _TINY, one]
        theta = [p["mu0"], p["kappa0"], p["alpha0"], p["beta0"]]
        return {"prior": pt.stack([*theta, *phi, *psi, one])}

    def initial_state(self, p: Tensors, n_options: int) -> Tensors:
        settings = self._settings(n_options)
        lags = layout.state_rows(settings) - layout.lag_row(settings)
        rows = [0, 1, 2, 3] * n_options + [4, 5, 6, 7] * settings.n_filters + [8] * lags
        return {f"filter_{n_options}": p["prior"][np.array(rows)]}

    def retune(self, state: Tensors, p: Tensors) -> Tensors:
        if self.levels == 3:
            return state
        name, rows, settings = self._unpack(state)
        place = 0 if self.levels == 1 else 2  # of w or c, in a filter's four numbers
        index = np.arange(layout.state_rows(settings)) - layout.stability_row(settings)
        held = np.isin(index, 4 * np.arange(settings.n_filters) + place)
        return {name: pt.where(held[:, None], p["prior"][layout.PHI0 + place], rows)}

    @property
    def start_only(self) -> tuple[str, ...]:
        return ("psi0_1", "psi0_2")

    def step(self, state: Tensors, feedback: Feedback, p: Tensors) -> Tensors:
        name, rows, settings = self._unpack(state)
        kernel = CONVERGED_STEP if settings.sweeps == layout.UNTIL_CONVERGED else STEP
        update = KernelOp(
            kernel, settings, layout.state_rows(settings), workspace(settings), drafts=self._drafts
        )
        return {name: update(rows, feedback.packed, p["prior"])}

    def beliefs(self, state: Tensors, p: Tensors) -> Tensors:
        _, rows, settings = self._unpack(state)
        n, prior = settings.n_options, p["prior"]
        # Two Ops, so that a response that reads only means does not pay for variances.
        mean = KernelOp(READ_OUT, (*settings, 0), n, drafts=self._drafts)(rows, prior, prior)
        full = KernelOp(READ_OUT, (*settings, 1), 3 * n, drafts=self._drafts)(rows, prior, prior)
        return {
            "mean": mean,
            "mean_variance": full[..., n : 2 * n, :],
            "noise_variance": full[..., 2 * n :, :],
        }

    def describe(self, transition: Transition, p: Tensors) -> Tensors:
        update, state = self.updates(transition, p), self.state_fields(transition.after)
        mu0, kappa0 = p["prior"][0], p["prior"][1]
        returned = (1 - update["weight"]) * kappa0
        outcome = self.state_fields(transition.before)["mu"] + update["error"]
        delta_rule = {
            "prediction_error": update["error"],
            "learning_rate": (returned + 1) / state["kappa"],
            "effective_outcome": (outcome + returned * mu0) / (returned + 1),
        }
        described = {k: pt.where(update["updated"], v, np.nan) for k, v in delta_rule.items()}
        phi1, phi2, psi1, psi2 = (state[name] for name in ("phi1", "phi2", "psi1", "psi2"))
        described["memory"] = state["kappa"]
        described["expected_w"] = phi1 if self.levels == 1 else phi1 / (phi1 + phi2)
        if self.levels > 1:
            described["expected_b"] = psi1 if self.levels == 2 else psi1 / (psi1 + psi2)
        return described

    def units(self) -> Mapping[str, Unit]:
        return {"prediction_error": "difference", "effective_outcome": "outcome"}

    def state_fields(self, state: Tensors) -> Tensors:
        """The numbers of the state by name, each (trial, option, batch)."""
        _, rows, settings = self._unpack(state)
        options = np.arange(settings.n_options)
        filters = settings.n_options + options * (settings.n_filters > 1)
        names = [("mu", "kappa", "alpha", "beta"), ("phi1", "phi2", "psi1", "psi2")]
        return {
            name: rows[:, 4 * records + field]
            for group, records in zip(names, (options, filters), strict=True)
            for field, name in enumerate(group)
        }

    def updates(self, transition: Transition, p: Tensors) -> Tensors:
        """The fields of the kernel's `Update`, each (trial, option, batch)."""
        _, before, settings = self._unpack(transition.before)
        n, shown = settings.n_options, transition.feedback.packed
        shown = shown.reshape((shown.shape[0], 4 * n, shown.shape[-1]))
        stacked = pt.concatenate([before, self._unpack(transition.after)[1], shown], axis=1)
        rows = KernelOp(EXPLAIN, settings, 4 * n, workspace(settings))(
            stacked, p["prior"], p["prior"]
        )
        return {
            name: rows[:, i::4] for i, name in enumerate(("updated", "weight", "error", "bound"))
        }

    def _settings(self, n_options: int) -> layout.Settings:
        sweeps = layout.UNTIL_CONVERGED if self.sweeps is None else self.sweeps
        return layout.Settings(
            n_options=n_options,
            n_filters=n_options if self.stability == "per_option" else 1,
            scheme=layout.SCHEMES.index(self.unobserved),
            levels=self.levels,
            sweeps=0 if self.levels == 1 else sweeps,
        )

    def _unpack(self, state: Tensors) -> tuple[str, Tensor, layout.Settings]:
        """The state is one array. Its key holds the number of options, which a shape may not."""
        ((name, rows),) = state.items()
        return name, rows, self._settings(int(name.removeprefix("filter_")))
