"""A methods paragraph, from what the fit recorded."""

from collections.abc import Iterator

from hafvf_pymc.comparison import loo
from hafvf_pymc.posterior.diagnostics import sampling_problems, sampling_report
from hafvf_pymc.posterior.record import Posterior
from hafvf_pymc.report import correlations
from hafvf_pymc.report.blocks import Block, Text

_POOLINGS = {
    "hierarchical": "Estimated for each subject, from a normal group on the link scale",
    "independent": "Estimated for each subject alone",
    "shared": "Shared by all subjects",
}
# By the words that cite each.
_REFERENCES = {
    **correlations.REFERENCES,
    "Abril-Pla et al. 2023": "Abril-Pla, Andreani, Carroll et al. (2023). PyMC: a modern and "
    "comprehensive probabilistic programming framework in Python. doi:10.7717/peerj-cs.1516",
    "Martin et al. 2026": "Martin, Abril-Pla, Deklerk et al. (2026). ArviZ: a modular and flexible "
    "library for exploratory analysis of Bayesian models. Journal of Open Source Software 11(119), "
    "9889. doi:10.21105/joss.09889",
    "Vehtari et al. 2017": "Vehtari et al. (2017). Practical Bayesian model evaluation using "
    "leave-one-out cross-validation and WAIC. Statistics and Computing 27(5). "
    "doi:10.1007/s11222-016-9696-4",
    "Vehtari et al. 2021": "Vehtari et al. (2021). Rank-normalization, folding, and localization: "
    "an improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16(2). "
    "doi:10.1214/20-BA1221",
}


def blocks(fit: Posterior) -> Iterator[Block]:
    text = " ".join([*_model(fit), *correlations.methods(fit), *_inference(fit)])
    yield Text(text)
    yield Text("References", "heading")
    cited = [entry for words, entry in _REFERENCES.items() if words in text]
    own = [*fit.model.learner.stage_learner.references, *fit.model.response.references]
    yield from map(Text, sorted({*cited, *own}))


def _model(fit: Posterior) -> Iterator[str]:
    model, subjects = fit.model, len(fit.model.trials.subjects)
    learner = model.learner.stage_learner
    name = learner.citation or "a custom learner"
    rule = model.response.citation or "a custom rule"
    yield (
        f"We modelled {len(model.observations):,} {model.response.kind} of "
        f"{subjects} subject{'s' * (subjects > 1)}. Learning followed {name}, set up as {learner}, "
        f"and responses followed {rule}, set up as {model.response}."
    )
    if learner is not model.learner:
        yield "Each stage had its own learner, and the first mixed in model-based values."
    table = model.prior_table()
    for pooling, words in _POOLINGS.items():
        if names := list(table.index[table["pooling"] == pooling]):
            yield f"{words}: {', '.join(names)}."
    if len(fixed := table[table["pooling"] == "fixed"]):
        yield f"Fixed: {', '.join(f'{k} {value}' for k, value in fixed['prior'].items())}."
    if effects := model.hierarchy.effects:
        yield f"Effects: {'; '.join(f'{k} ~ {terms}' for k, terms in effects.items())}."


def _inference(fit: Posterior) -> Iterator[str]:
    run, size = fit.run, fit.idata["posterior"].sizes
    seed = f"random seed {run['random_seed']}"
    yield "The model was built in PyMC (Abril-Pla et al. 2023)."
    if run["method"] == "map":
        yield f"Estimates are a posterior mode ({seed}), with no measure of uncertainty."
        yield "They are a first look, not a result to report."
    elif fit.approximate:
        yield f"The posterior was approximated by Laplace's method ({seed})."
        yield "This is a first look, not a result to report."
    else:
        yield from _sampling(fit, seed)
    if size["chain"] * size["draw"] >= loo.FEWEST_DRAWS:
        yield (
            "Predictive accuracy is by Pareto-smoothed leave-one-out cross-validation (Vehtari et "
            "al. 2017), with ArviZ (Martin et al. 2026)."
        )
    yield f"Versions: {', '.join(f'{k} {number}' for k, number in run['versions'].items())}."


def _sampling(fit: Posterior, seed: str) -> Iterator[str]:
    run, size, figures = fit.run, fit.idata["posterior"].sizes, sampling_report(fit)[1]
    accept, tune = run["final_target_accept"], run["tune"] + run["extra_tune"]
    guided, thin = run["sampler"] == "auto", run.get("thin", 1)
    sampler = f"the No-U-Turn sampler of {run['sampler']}"
    yield (
        f"The posterior was sampled by {'Markov chain Monte Carlo' if guided else sampler}, in "
        f"{size['chain']} chain{'s' * (size['chain'] > 1)} of {size['draw']:,} draws after "
        f"{tune:,} tuning steps (target acceptance {accept:g}, {seed})."
    )
    if guided:
        yield (
            "In each iteration, the No-U-Turn sampler proposed a joint move on a smooth "
            "approximation of each subject's likelihood, which was learned in tuning. Each subject "
            "then made a Metropolis move of their own, which could cross between modes, and the "
            "group's means and standard deviations were updated given the subjects. Proposals were "
            "accepted or refused by the exact likelihood, so the chains target the exact posterior."
        )
    if rough := run.get("rough_subjects"):
        yield f"The {len(rough)} subjects with the roughest likelihoods made extra moves."
    if thin > 1:
        yield f"One iteration in {thin} was kept as a draw."
    if terms := run.get("additions"):
        yield f"The PyMC model had further terms of our own: {', '.join(terms)}."
    if run["restarts"]:
        yield "Chains that fell far behind in tuning were restarted from draws of the others."
    if run["until_converged"]:
        yield "The chains were lengthened in steps until R-hat and ESS met their targets, if ever."
    if run["interrupted"]:
        yield "Sampling was interrupted before its planned end."
    yield f"Of {figures['draws']:,.0f} draws, {figures['divergences']:,.0f} diverged."
    if figures["group_r_hat"] > 0:
        subjects = figures["subject_r_hat"] > 0 and len(fit.model.trials.subjects) > 1
        yield (
            f"Rank-normalised R-hat (Vehtari et al. 2021) was at most {figures['group_r_hat']:.3f} "
            f"and the effective sample size at least {figures['group_ess']:,.0f} in the bulk and "
            f"{figures['group_ess_tail']:,.0f} in the tails"
            + (
                f" at the group level; for subjects, {figures['subject_r_hat']:.3f} and "
                f"{figures['subject_ess']:,.0f} in the bulk."
                if subjects
                else "."
            )
        )
    if problems := sampling_problems(fit):
        yield f"The diagnostics were not met: {'; '.join(problems)}."
