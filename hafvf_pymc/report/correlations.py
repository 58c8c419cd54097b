"""What a report says of correlated parameters and of sessions."""

from collections.abc import Iterator

from hafvf_pymc.posterior.correlations import correlations
from hafvf_pymc.posterior.record import Posterior
from hafvf_pymc.posterior.reliability import reliability
from hafvf_pymc.report.blocks import Block, Table, Text

_PROB = 0.9
_MOST_UNFOLDED = 15  # rows
# By the words that cite each.
REFERENCES = {
    "Lewandowski et al. 2009": "Lewandowski, Kurowicka & Joe (2009). Generating random correlation "
    "matrices based on vines and extended onion method. Journal of Multivariate Analysis 100(9). "
    "doi:10.1016/j.jmva.2009.04.008",
    "McGraw & Wong 1996": "McGraw & Wong (1996). Forming inferences about some intraclass "
    "correlation coefficients. Psychological Methods 1(1). doi:10.1037/1082-989X.1.1.30",
}


def blocks(fit: Posterior) -> Iterator[Block]:
    hierarchy = fit.model.hierarchy
    if hierarchy.correlations.named:
        yield Text("Correlations", "heading")
        yield Text("Between subjects' values on the link scale, beyond what any effects explain.")
        table = correlations(fit, _PROB)
        yield Table.of(table, "All correlations" if len(table) > _MOST_UNFOLDED else "")
    if hierarchy.sessions and hierarchy.correlations:
        yield Text("Test-retest reliability", "heading")
        table = reliability(fit, _PROB)
        yield Text(
            f"Posterior medians with {_PROB:.0%} intervals. The correlation is that of subjects' "
            "true values in two sessions, on the link scale. The ICC also counts a change of the "
            "group's mean or sd against their agreement. point_correlation is what correlating "
            "each session's own estimates would have given, which their noise pulls towards zero."
        )
        yield Table.of(table)


def methods(fit: Posterior) -> Iterator[str]:
    sessions, joint = fit.model.hierarchy.sessions, fit.model.hierarchy.correlations
    if sessions:
        complete = int(sessions.attended.all(axis=1).sum())
        yield (
            f"There were {len(sessions)} sessions, and {complete} of the "
            f"{len(sessions.attended)} participants took part in all of them. Each parameter that "
            "differed between them had its own value in each session."
        )
    if sessions and joint:
        yield (
            "A person's values of a hierarchical parameter were correlated across sessions, and "
            "each session had its own group mean and standard deviation."
        )
    if joint.named:
        *others, last = dict.fromkeys(each.quantity for each in joint.members if not each.block)
        yield (
            f"Subjects' values of {', '.join(others)} and {last} were multivariate normal on the "
            f"link scale, with one correlation matrix{' over all sessions' * bool(sessions)}."
        )
    if joint:
        which = "Each" if len(joint.blocks) > 1 else "The"
        yield (
            f"{which} correlation matrix had an LKJ prior of shape {joint.eta:g} (Lewandowski et "
            "al. 2009)."
        )
    if sessions and joint:
        yield (
            "Test-retest reliability is the model's correlation between sessions, and the "
            "intraclass correlation for absolute agreement (McGraw & Wong 1996) that follows from "
            "the sessions' means and covariances, both on the link scale."
        )
