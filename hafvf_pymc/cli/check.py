"""Say what is read from a table: subjects, trials, options and missed trials."""

import argparse

from hafvf_pymc.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_data(parser)


def run(args: argparse.Namespace) -> None:
    print(options.analysis(args, args.model).trials(options.source(args)).describe())
