"""Let agents play a task, and write their trials with their true parameters."""

import argparse
import secrets
from typing import TYPE_CHECKING, Any

from hafvf_pymc.cli import console, options, study, values
from hafvf_pymc.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from hafvf_pymc.simulation.simulate import Setup


def configure(parser: argparse.ArgumentParser) -> None:
    study.add_task(parser)
    parser.add_argument(
        "--subjects", metavar="N", type=values.count, default=30, help="in all; %(default)s"
    )
    parser.add_argument("--trials", metavar="N", type=values.count, help="for each subject")
    parser.add_argument("--seed", metavar="N", type=values.seed, help="reproduces the table")
    parser.add_argument("--decimals", metavar="N", type=values.count, help="round the numbers")
    options.add_output(parser, "FILE", "a .csv, .tsv, .xlsx or .parquet file", required=True)
    group = parser.add_argument_group(
        "true parameters", "Those not given are drawn from the fit, or else from their priors."
    )
    group.add_argument("--fit", metavar="FIT", help="draw new subjects from this saved fit")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    group.add_argument(
        "--parameter",
        metavar="NAME=VALUE",
        type=values.setting,
        help="everyone's value (kappa0=0.5) or an effect's size (kappa0_effect=1); repeatable",
        **repeated,
    )
    group.add_argument(
        "--spread",
        metavar="NAME=SD",
        type=values.setting,
        help="scatter subjects around that value, with this sd on the link scale",
        **repeated,
    )
    group.add_argument(
        "--group",
        metavar="LABEL[:NAME=VALUE,...]",
        type=values.named_settings,
        help="split the subjects evenly into groups, each with its own values",
        **repeated,
    )
    options.add_model(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    import hafvf_pymc as hv
    from hafvf_pymc.simulation.simulate import Setup
    from hafvf_pymc.tables.files.export import check_table_path, write_table

    check_table_path(args.out, overwrite=args.overwrite)
    task = study.task(args)
    agent = study.agent(options.analysis(args, args.model), args.fit)
    setup = Setup.of(task, **agent)
    seed = secrets.randbits(31) if args.seed is None else args.seed
    labels = [group["name"] for group in args.group]
    if len(labels) > args.subjects or len(set(labels) - {""}) < len(labels):
        raise InputError("Each --group needs a label of its own, and at least one subject.")
    member = np.arange(args.subjects) * len(labels) // args.subjects
    sizes = {k: v for k, v in args.parameter if k in setup.effect_names}
    parameters = _medians(setup, args, member)
    if args.spread:
        # A stream of its own, or the scatter would echo the simulator's first draws.
        parameters = study.scatter(
            setup, parameters, _spreads(args), np.random.default_rng([seed, 1])
        )
    table = hv.simulate(
        task,
        subjects=args.subjects,
        trials=args.trials,
        parameters={k: v[0] if (v == v[0]).all() else v for k, v in parameters.items()} | sizes,
        covariates={"group": np.array(labels)[member]} if labels else None,
        random_seed=seed,
        **agent,
    )
    if args.decimals:
        table = table.round(args.decimals)
    path = write_table(table, args.out, overwrite=args.overwrite)
    console.note(f"Wrote {path}: {len(table):,} trials of {args.subjects} subjects, seed {seed}.")


def _medians(
    setup: "Setup", args: argparse.Namespace, member: "np.ndarray"
) -> dict[str, "np.ndarray"]:
    """For each parameter that was given, its value in each subject's group."""
    import numpy as np

    common = setup.expand({k: v for k, v in args.parameter if k not in setup.effect_names})
    groups = [
        common | setup.expand({name: value for name, value in group.items() if name != "name"})
        for group in args.group or [{}]
    ]
    medians = {}
    for name in sorted(set().union(*groups)):
        given = [group.get(name) for group in groups]
        if not all(isinstance(value, int | float | np.ndarray | np.number) for value in given):
            raise InputError(f"{name} needs a number in --parameter, or in every --group.")
        medians[name] = np.array(given, float)[member]
    return medians


def _spreads(args: argparse.Namespace) -> dict[str, float]:
    for name, spread in args.spread:
        if type(spread) not in (int, float) or not 0 <= spread < 100:
            raise InputError(f"The spread of {name} is {spread!r}. Give an sd, such as 0.5.")
    return dict(args.spread)
