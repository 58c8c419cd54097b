"""Time the log-density and its gradient on one core, and print Markdown tables.

    python benchmarks/speed.py [SECTION ...] [--rivals-python PATH]

Contenders take turns, and each keeps its least CPU time, so a busy machine treats them alike.
Each form of model takes up to a minute to compile the first time. The sections `pyhgf` and `jax`
need a second environment with `pip install pyhgf`, which brings JAX.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import cache

import speed_studies as studies
from speed_contenders import (
    Contender,
    in_jax,
    likelihood_alone,
    peak_bytes,
    plain_delta_rule,
    whole_model,
)

import hafvf_pymc as hv

SUBJECTS, TRIALS = 32, 200
CALLS = 3  # in a row, so that a contender's later calls find its memory in the caches

type Row = tuple[str, Contender, str, Contender]  # two named contenders


@cache
def bandit_model(
    unobserved: str = "delayed",
    response: hv.Response | None = None,
    *,
    options: int = 3,
    subjects: int = SUBJECTS,
    trials: int = TRIALS,
) -> hv.Model:
    study = studies.bandit(subjects, trials, options)
    return hv.Model(study, hv.HAFVF(unobserved=unobserved), response)


@cache
def report_model() -> hv.Model:
    study = studies.estimation(SUBJECTS, TRIALS)
    return hv.Model(study, hv.HAFVF(unobserved="frozen"), hv.Report(), outcome_scale=(0, 1))


def print_table(*rows: tuple[str, ...]) -> None:
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def race(rows: list[Row], rounds: int) -> None:
    least = {each: float("inf") for row in rows for each in (row[1], row[3])}
    for _ in range(rounds):
        for each in least:
            least[each] = min(least[each], *(each() for _ in range(CALLS)))

    def cells(name: str, each: Contender) -> tuple[str, str]:
        return name, f"{1e3 * least[each]:.2f}"

    print_table(
        ("what", "ms", "against", "ms", "ratio"),
        *(
            (*cells(first, a), *cells(second, b), f"{least[a] / least[b]:.2f}")
            for first, a, second, b in rows
        ),
    )


def schemes(arguments: argparse.Namespace) -> None:
    """Schemes for unseen options, with 3 options and Softmax"""
    frozen, delayed, mixed = (whole_model(bandit_model(s)) for s in ("frozen", "delayed", "mixed"))
    plain = ("Rescorla–Wagner, plain scan", plain_delta_rule(bandit_model().trials))
    rows = [
        ("`frozen`", frozen, *plain),
        ("`delayed`", delayed, *plain),
        ("`delayed`", delayed, "`frozen`", frozen),
        ("`mixed`", mixed, "`frozen`", frozen),
        ("`delayed`", delayed, "its likelihood with no gradient", likelihood_alone(bandit_model())),
        ("`delayed`", delayed, "the draft of that", likelihood_alone(bandit_model(), draft=True)),
    ]
    race(rows, arguments.rounds)


def _against_rival(kind: str, name: str, arguments: argparse.Namespace) -> None:
    if arguments.rivals_python is None:
        print("Not measured: --rivals-python was not given.\n")
        return
    model = report_model()
    ours = ("`frozen`, 1 option, Report", whole_model(model))
    with ExitStack() as stack:
        race([(name, in_jax(kind, model, arguments.rivals_python, stack), *ours)], arguments.rounds)


def pyhgf(arguments: argparse.Namespace) -> None:
    """pyhgf's HGF: one stream of outcomes, and the same likelihood of reports"""
    _against_rival("pyhgf", "pyhgf, 1 input and 1 volatility parent", arguments)


def jax(arguments: argparse.Namespace) -> None:
    """This filter in plain JAX, which can take XLA many minutes to compile"""
    _against_rival("jax", "this filter in plain JAX, 1 option", arguments)


def scaling(arguments: argparse.Namespace) -> None:
    """Ten times the data, with the default model"""
    base, name = bandit_model(), f"{SUBJECTS} × {TRIALS}"
    larger = {
        f"{10 * SUBJECTS} subjects": bandit_model(subjects=10 * SUBJECTS),
        f"{10 * TRIALS} trials": bandit_model(trials=10 * TRIALS),
    }
    small = whole_model(base)
    race([(k, whole_model(v), name, small) for k, v in larger.items()], arguments.rounds)
    least, sizes = peak_bytes(base) / 1e6, {k: peak_bytes(v) / 1e6 for k, v in larger.items()}
    print_table(
        ("data and peak of one evaluation", "MB", "against", "MB", "ratio"),
        *((k, f"{v:.1f}", name, f"{least:.1f}", f"{v / least:.2f}") for k, v in sizes.items()),
    )


def lengths(arguments: argparse.Namespace) -> None:
    """Episodes of very unequal length, with the default model"""
    uneven, even = (
        whole_model(hv.Model(studies.uneven_bandit(each, 3)))
        for each in ([20_000] + [100] * 99, [299] * 100)
    )
    race([("one of 20,000 trials and 99 of 100", uneven, "100 of 299", even)], arguments.rounds)


def responses(arguments: argparse.Namespace) -> None:
    """Responses against Softmax, with `delayed` unless stated"""
    three = ("Softmax, 3 options", whole_model(bandit_model()))
    two = ("Softmax, 2 options", whole_model(bandit_model(options=2)))
    # A Report has no lags to pay for, and a two-stage trial has two updates and two choices.
    frozen = ("Softmax, 3 options, `frozen`", whole_model(bandit_model("frozen")))
    twice = (
        "as many choices in one stage",
        whole_model(bandit_model(options=2, trials=2 * TRIALS)),
    )
    stages = ("two stages", whole_model(hv.Model(studies.two_stage(SUBJECTS, TRIALS))))
    rows = [
        ("Thompson", whole_model(bandit_model(response=hv.Thompson())), *three),
        ("Diffusion", whole_model(bandit_model(response=hv.Diffusion(), options=2)), *two),
        ("Report, `frozen`", whole_model(report_model()), *frozen),
        (*stages, *two),
        (*stages, *twice),
    ]
    race(rows, arguments.rounds)


def compiling(arguments: argparse.Namespace) -> None:
    """From starting Python to the default model's first gradient"""
    code = "import speed; speed.whole_model(speed.bandit_model())"
    rows = [("caches", "CPU s", "wall s")]
    with tempfile.TemporaryDirectory() as folder:
        caches = {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": folder}
        for name in ("empty", "filled, in a new process"):
            cpu, wall = sum(os.times()[2:4]), time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", code], cwd=sys.path[0], env=os.environ | caches, check=True
            )
            cpu, wall = sum(os.times()[2:4]) - cpu, time.perf_counter() - wall
            rows.append((name, f"{cpu:.1f}", f"{wall:.1f}"))
    print_table(*rows)


SECTIONS = {
    each.__name__: each for each in (schemes, scaling, lengths, responses, compiling, pyhgf, jax)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--rivals-python", help="the Python of an environment that has pyhgf")
    parser.add_argument("--rounds", type=int, default=15, help="turns that each contender gets")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()!r}")
    if hasattr(os, "sched_setaffinity"):  # child processes inherit it
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print(f"{SUBJECTS} subjects × {TRIALS} simulated trials, unless stated.\n")
    for name in arguments.sections or SECTIONS:
        print(f"### {SECTIONS[name].__doc__}\n", flush=True)
        SECTIONS[name](arguments)


if __name__ == "__main__":
    main()
