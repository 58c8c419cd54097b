"""What a learner believes about an option before any outcome. Several learners share these."""

import math

from hafvf_pymc.core.parameters import POSITIVE, Parameter

MU0 = Parameter(
    "mu0", 0.0, between=0.5, unit="outcome", pooling="fixed", description="prior mean of an option"
)
KAPPA0 = Parameter(
    "kappa0",
    0.7,
    width=1.5,
    between=1.0,
    bounds=(0.001, 1000.0),
    log=True,
    domain=POSITIVE,
    if_binary=(("median", 2.0), ("width", 1.0), ("between", 0.7)),
    description="how many outcomes the prior mean is worth",
)
ALPHA0 = Parameter(
    "alpha0",
    3.0,
    between=0.5,
    bounds=(1.6, 10.0),
    domain=POSITIVE,
    if_reported=(("bounds", (1.6, 1000.0)),),
    description="how sure the prior is of the outcomes' variance",
)
BETA0 = Parameter(
    "beta0",
    1.5,
    between=0.5,
    bounds=(0.002, 200.0),
    log=True,
    domain=POSITIVE,
    unit="variance",
    if_binary=(("median", 3.5), ("width", 0.7), ("between", 0.35), ("bounds", (0.002, math.inf))),
    description="scale of the prior on the outcomes' variance",
)
