"""Fit real studies and a simulated one with the default settings, and print their diagnostics.

Each fit is saved under results/, and loaded from there on later runs.
"""

import pandas as pd
import real_fits
from scipy import stats

import hafvf_pymc as hv
from hafvf_pymc.posterior.model_checks import information

# By where it is saved: an analysis in models/, and the subjects.
FITS = {
    "reversal/hafvf_delayed": ("reversal", slice(32)),
    "reversal_33_64": ("reversal", slice(32, 64)),
    "reversal_65_96": ("reversal", slice(64, 96)),
    "fontanesi_choices": ("fontanesi_choices", slice(None)),
    "fontanesi_diffusion": ("fontanesi_diffusion", slice(None)),
    "foucault/hafvf_delayed": ("foucault_report", slice(24)),
    "two_step": ("two_step", slice(30)),
    "reversal_thompson_platform": ("reversal_thompson_platform", slice(None)),
}


def restless() -> hv.Model:
    """Four drifting options with continuous payoffs, played by agents of another kind."""
    agents = {"inverse_temperature": stats.lognorm(0.5, scale=0.2), "stickiness": stats.norm(0.5)}
    agents |= {"learning_rate": stats.beta(4, 2), "decay": stats.beta(2, 15), "lapse": 0.02}
    learner = hv.RescorlaWagner(decay=True)
    size = {"subjects": 16, "trials": 150, "random_seed": 1}
    return hv.Model(hv.read_trials(hv.simulate("restless", learner, parameters=agents, **size)))


def main() -> None:
    parser, names = real_fits.parser(__doc__), [*FITS, "restless"]
    parser.add_argument("--fits", nargs="+", choices=names, default=names)
    options = parser.parse_args()
    rows, ratios = {}, {}
    for name in options.fits:
        if name in FITS:
            model = real_fits.analysis_model(FITS[name][0], options.data, FITS[name][1])
        else:
            model = restless()
        if fit := real_fits.fit_or_load(model, name, options):
            rows[name], ratios[name] = real_fits.diagnostics(fit), information(fit)["ratio"]
    print(real_fits.markdown(pd.DataFrame(rows).T, "fit"))
    print("Each group mean's posterior sd over its prior sd:\n")
    shown = pd.concat(ratios, axis=1).map("{:.2f}".format).replace("nan", "")
    print(real_fits.markdown(shown, "parameter"))


if __name__ == "__main__":
    main()
