"""Fit real studies with the default settings, and print their diagnostics as Markdown.

Each fit is saved under results/, and loaded from there on later runs.
"""

import pandas as pd
import real_fits

from hafvf_pymc.model_checks import information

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


def main() -> None:
    parser = real_fits.parser(__doc__)
    parser.add_argument("--fits", nargs="+", choices=FITS, default=FITS)
    options = parser.parse_args()
    rows, ratios = {}, {}
    for name in options.fits:
        analysis, subjects = FITS[name]
        model = real_fits.analysis_model(analysis, options.data, subjects)
        if fit := real_fits.fit_or_load(model, name, options):
            rows[name], ratios[name] = real_fits.diagnostics(fit), information(fit)["ratio"]
    print(real_fits.markdown(pd.DataFrame(rows).T, "fit"))
    print("Each group mean's posterior sd over its prior sd:\n")
    shown = pd.concat(ratios, axis=1).map("{:.2f}".format).replace("nan", "")
    print(real_fits.markdown(shown, "parameter"))


if __name__ == "__main__":
    main()
