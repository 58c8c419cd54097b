"""The parameters of the HAFVF's forgetting, with their default priors."""

import math

from hafvf_pymc.core.parameters import POSITIVE, Parameter

PHI0_MODE = Parameter(
    "phi0_mode", 0.7, bounds=(0.0, 1.0), description="the likeliest share of a belief that is kept"
)
PHI0_WEIGHT = Parameter(
    "phi0_weight",
    8.0,
    between=0.5,
    bounds=(2.0, 1000.0),
    log=True,
    domain=(0.0, math.inf),
    if_binary=(("median", 15.0), ("bounds", (0.5, 1000.0))),
    if_reported=(("bounds", (0.5, 1000.0)),),
    description="how firmly that share is expected",
)
PSI0 = [
    Parameter(
        f"psi0_{index}",
        median,
        width=0.5,
        between=0.5,
        bounds=(median / 4, median * 20),
        log=True,
        domain=POSITIVE,
        pooling="fixed",
        description=f"prior count for {what} the belief about stability",
    )
    for index, median, what in [(1, 5.0, "keeping"), (2, 1.0, "dropping")]
]
W = Parameter(
    "w", 0.7, bounds=(0.0, 1.0), domain=(1e-12, 1.0), description="share of a belief that is kept"
)
C = Parameter(
    "c", 0.8, bounds=(0.0, 1.0), description="share of the belief about stability that is kept"
)
