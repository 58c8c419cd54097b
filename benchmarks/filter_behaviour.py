"""How well each learner predicts the next outcome of simulated streams, as Markdown.

Every learner predicts with a Student-t around its mean. The scale is a factor times the learner's
own predictive sd, or a constant if it has none. The factor, the degrees of freedom and the
learner's parameters are tuned on one set of streams, and scored on another.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from real_fits import markdown
from scipy import optimize, stats

import hafvf_pymc as hv
from hafvf_pymc._util.eager import Eager
from hafvf_pymc.learners.base import BELIEFS, Feedback
from hafvf_pymc.learners.scan import scan_states

TRIALS, TUNING, SCORING = 150, 12, 200  # the length of a stream, and the numbers of streams
TASKS = {
    "change points": hv.tasks.ChangePoint(),
    "oddballs": hv.tasks.Oddball(),
    "drift": hv.tasks.Oddball(rate=0.0),
}
LEARNERS = {
    "HAFVF": hv.HAFVF(unobserved="frozen"),
    "HAFVF, 2 levels": hv.HAFVF(unobserved="frozen", levels=2),
    "HAFVF, 1 level": hv.HAFVF(unobserved="frozen", levels=1),
    "Rescorla–Wagner": hv.RescorlaWagner(),
    "Pearce–Hall": hv.PearceHall(),
    "Bayesian Q-learning": hv.BayesianQ(),
    "Kalman": hv.Kalman(),
    "volatile Kalman": hv.VolatileKalman(),
    "HGF": hv.HGF(),
}


def streams(task: hv.tasks.Task, count: int, seed: int) -> np.ndarray:
    """Standardised outcomes, (trial, stream)."""
    rng, (centre, scale) = np.random.default_rng(seed), task.outcome_scale
    means, columns = task.hidden(count, TRIALS, rng)
    paid = task.pay(means.reshape(-1, 1), {k: v.ravel() for k, v in columns.items()}, rng)
    return (paid.reshape(count, TRIALS).T - centre) / scale


class Predictor:
    def __init__(self, learner: hv.Learner) -> None:
        every = learner.parameters(BELIEFS)
        self.free = [each for each in every if each.pooling != "fixed"]
        self.fixed = [
            replace(p, median=p.fixed_at or p.median) for p in every if p not in self.free
        ]

        def predict(data, values):
            p = learner.prepare(values)
            read = learner.beliefs(scan_states(learner, data["feedback"], p, 1), p)
            variance = read.get("mean_variance", 0.0) + read.get("noise_variance", 1.0)
            return {"mean": read["mean"], "sd": pt.sqrt(variance + 0 * read["mean"])}

        self.predict = Eager(predict)

    def scores(self, candidates: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        """The mean log score (candidate, stream) of candidates (coordinate, candidate)."""
        *links, factor, freedom = np.repeat(candidates, outcomes.shape[1], axis=1)
        seen = np.tile(outcomes, candidates.shape[1])
        values = {p.name: p.from_link(link) for p, link in zip(self.free, links, strict=True)}
        values |= {p.name: np.full(len(factor), float(p.median)) for p in self.fixed}
        with np.errstate(all="ignore"):
            found = self.predict({"feedback": Feedback.pack(seen[:, None])}, values)
            mean, sd = found["mean"][:-1, 0], found["sd"][:-1, 0]
            each = stats.t.logpdf(seen, np.exp(freedom), mean, np.exp(factor) * sd)
        return np.nan_to_num(each.mean(axis=0), nan=-1e9).reshape(-1, outcomes.shape[1])

    def tuned(self, outcomes: np.ndarray) -> np.ndarray:
        return optimize.differential_evolution(
            lambda candidates: -self.scores(candidates, outcomes).mean(axis=1),
            [(-8, 8)] * len(self.free) + [(-3, 1), (0, 5)],
            popsize=8,
            maxiter=70,
            tol=1e-4,
            vectorized=True,
            updating="deferred",
            polish=False,
            rng=0,
        ).x[:, None]


def main() -> None:
    table, predictors = {}, {name: Predictor(learner) for name, learner in LEARNERS.items()}
    for label, task in TASKS.items():
        tuning, scoring = streams(task, TUNING, 1), streams(task, SCORING, 2)
        scores = {k: each.scores(each.tuned(tuning), scoring)[0] for k, each in predictors.items()}
        gaps = pd.DataFrame(scores).sub(scores["HAFVF"], axis=0)
        table[label] = gaps.mean().map("{:+.3f}".format) + gaps.sem().map(" ± {:.3f}".format)
        table[label]["HAFVF"] = f"{scores['HAFVF'].mean() - np.log(task.outcome_scale[1]):.3f}"
    print("Nats a trial: the HAFVF's score, and each other's difference ± its standard error.\n")
    print(markdown(pd.DataFrame(table), "learner"))


if __name__ == "__main__":
    main()
