"""Records the public names, arguments and flags. Run it once, with a release installed."""

import argparse
import inspect
import json
from pathlib import Path
from pkgutil import resolve_name

import hafvf_pymc as hv
from hafvf_pymc.cli import build_parser

DOCUMENTED_PATHS = (
    "hafvf_pymc.cli:main",
    "hafvf_pymc.learners.base:per_option",
    "hafvf_pymc.report:write_report",
    *(f"hafvf_pymc.errors:{name}" for name in ("InputError", "DataWarning", "FitWarning")),
)


def public_names():
    paths = [f"hafvf_pymc:{name}" for name in hv.__all__]
    for module in (hv.comparison, hv.plots, hv.tasks):
        paths += [f"{module.__name__}:{name}" for name in module.__all__]
    paths += [f"hafvf_pymc.datasets:{name}" for name in ("load", "fetch", "citation")]
    for path in [*paths, *DOCUMENTED_PATHS]:
        yield path
        if inspect.isclass(found := resolve_name(path)) and not issubclass(found, Exception):
            yield from (f"{path}.{name}" for name in dir(found) if not name.startswith("_"))


def arguments(path):
    """Those that can be given by position, all that can be named, and those that are required."""
    found = resolve_name(path)
    if not callable(found) or (inspect.isclass(found) and issubclass(found, Exception)):
        return [[], [], []]
    given = inspect.signature(found).parameters.values()
    fixed = [each for each in given if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    return [
        [each.name for each in fixed if each.kind is not each.KEYWORD_ONLY],
        [each.name if each in fixed else each.kind.name for each in given],
        [each.name for each in fixed if each.default is each.empty],
    ]


def flags():
    """By command: each flag and positional argument, and each with any of its fixed choices."""
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {
        command: [
            f"{flag} {choice}".strip()
            for action in parser._actions
            for flag in action.option_strings or [action.dest]
            for choice in ["", *(action.choices or ())]
        ]
        for command, parser in commands.choices.items()
    }


if __name__ == "__main__":
    interface = {"names": {path: arguments(path) for path in public_names()}, "flags": flags()}
    path = Path(__file__).with_name(f"interface_{hv.__version__}.json")
    path.write_text(json.dumps(interface) + "\n")
