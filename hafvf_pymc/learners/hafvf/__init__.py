"""The HAFVF: the learner, its use outside a model, and its compiled equations."""
