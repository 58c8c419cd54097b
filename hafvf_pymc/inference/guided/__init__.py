"""The default sampler: moves are proposed on a smooth surrogate of each subject's likelihood, and
accepted or refused by the likelihood itself. docs/sampling.md describes it."""
