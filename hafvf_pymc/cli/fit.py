"""Fit a model to a table, and write the fit, its estimates and a report to a folder."""

import argparse

from hafvf_pymc.cli import console, options, results
from hafvf_pymc.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_output(parser, "DIR", "the folder for fit.nc, the tables and report.html")
    parser.add_argument(
        "--dry-run", action="store_true", help="show the data, the model and its priors, and stop"
    )
    options.add_data(parser)
    options.add_model(parser)
    options.add_correlations(parser)
    options.add_sampling(parser)
    options.add_scheduler(parser)


def run(args: argparse.Namespace) -> int:
    if args.out is None and not args.dry_run:
        raise InputError("Name a folder for the results with --out DIR.")
    folder = args.out and results.check_folder(args.out, args.overwrite)
    analysis = options.analysis(args, args.model)
    model = analysis.model(options.source(args))
    print(model.trials.describe(), end="\n\n", flush=True)
    if args.dry_run:
        print(model)
        return 0

    print(model.headline(), end="\n\n", flush=True)
    with results.occupied(folder):
        fit = results.sample(
            model, analysis.sampling, folder, args.overwrite, analysis.results, args.scheduler
        )
        written = results.write_all(fit, folder, args)
    return 0 if written else console.FAILED
