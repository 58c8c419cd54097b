"""A fit's folder. The draws are saved first, as all else can be made again from them."""

import argparse
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hafvf_pymc._util.files import check_writable, write_text
from hafvf_pymc._util.signals import uninterrupted
from hafvf_pymc.cli import console
from hafvf_pymc.errors import CheckpointError, FitWarning, InputError

if TYPE_CHECKING:
    from hafvf_pymc.api.fit import Fit
    from hafvf_pymc.api.model import Model

FIT, CHECKPOINT, _LOCK = "fit.nc", "checkpoint.npz", ".lock"
EVENTS = "events"
_LEGEND = (
    "Intervals are 90%. A row with _group is the group's median, in the data's units. "
    "Any with _sd or _effect are on the link scale."
)
DERIVED = (
    "summary.csv",
    "subjects.csv",
    "diagnostics.txt",
    "subjects_wide.csv",
    "results.csv",
    "correlations.csv",
    "reliability.csv",
    "trajectories.csv",
    "methods.txt",
    "report.html",
)


def check_folder(path: str | Path, overwrite: bool) -> Path:
    """Refuse, before sampling, a folder in which any result could not be written."""
    unfinished = Path(path, CHECKPOINT).expanduser().is_file()
    for name in (FIT, *DERIVED):
        check_writable(Path(path, name), overwrite or unfinished)
    return Path(path).expanduser()


@contextmanager
def occupied(folder: Path | None) -> Iterator[None]:
    """Keep other commands out. If the block ends well, its checkpoint is no longer needed."""
    if folder is None:
        yield
        return
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another fit is running in {folder}. Wait for it, or choose another --out."
        ) from None
    with held:
        yield
        (folder / CHECKPOINT).unlink(missing_ok=True)
        with suppress(OSError):  # Windows keeps an open file
            (folder / _LOCK).unlink()


def sample(
    model: "Model",
    settings: Mapping[str, Any],
    folder: Path | None,
    overwrite: bool,
    questions: Mapping[str, Any] | None = None,
    executor: Any = None,
) -> "Fit":
    """Fit the model and save it. After Ctrl-C, save the draws so far and pass the interrupt on."""
    from hafvf_pymc.posterior.questions import requests

    chosen = (settings.get("method", "nuts"), settings.get("sampler", "auto"))
    own = folder / CHECKPOINT if folder and "checkpoint" not in settings else None
    if own and chosen == ("nuts", "auto"):
        settings = {**settings, "checkpoint": own}
    elif own and own.exists() and not overwrite:
        raise InputError(
            f"{folder} holds an unfinished fit by the default sampler. Repeat its command to "
            "finish it, choose another --out, or replace it with --overwrite."
        )
    if folder is not None:  # another command may have finished since the first look
        check_folder(folder, overwrite)
    resuming = own is not None and own.exists()
    onward = " The same command goes on from where it stopped." * ("checkpoint" in settings)
    try:
        fit = _fit(model, {**settings, "executor": executor}, own if overwrite else None)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"There were no draws to save yet.{onward}") from None
    if folder is not None:
        with uninterrupted():
            requests.store(fit, questions or {})
            _save(fit, folder, overwrite or resuming)
    if fit.run["interrupted"]:
        size = fit.idata["posterior"].sizes
        kept = f"The draws so far ({size['chain']} chains of {size['draw']})"
        raise KeyboardInterrupt(
            f"{kept} are saved in {folder / FIT}. `hafvf report {folder}` shows them.{onward}"
            if folder
            else f"{kept} were not saved, as no --out was given."
        )
    return fit


def _fit(model: "Model", settings: Mapping[str, Any], replaceable: Path | None) -> "Fit":
    with warnings.catch_warnings():
        # The commands print the whole diagnosis instead.
        warnings.filterwarnings("ignore", "This fit should not be trusted", FitWarning)
        try:
            return model.fit(**settings)
        except CheckpointError as error:
            if replaceable is None:
                raise CheckpointError(
                    f"{error} --overwrite deletes it, and replaces any results in that folder."
                ) from None
            replaceable.unlink()
            return model.fit(**settings)


def write_all(fit: "Fit", folder: Path, args: argparse.Namespace, *, show: bool = True) -> bool:
    """Write all that derives from a saved fit, and say whether every part succeeded."""
    from hafvf_pymc.posterior.questions import requests
    from hafvf_pymc.tables.files.export import write_table

    asked, joint = requests.stored(fit), fit.model.hierarchy.correlations
    retested = joint and fit.model.hierarchy.sessions and fit.run["method"] != "map"

    def summary(path: Path) -> None:
        table = fit.summary()
        write_table(table, path)
        if show:
            console.show(table)
            if "lower" in table:
                console.note(_LEGEND)

    def diagnostics(path: Path) -> None:
        text = diagnosis(fit, args)
        write_text(f"{text}\n", path)
        if show:
            print(f"\n{text}\n", flush=True)

    def answers(path: Path) -> None:
        questions = requests.with_those_of_the_model(fit.model, asked)
        if questions and fit.run["method"] != "map":
            tables = {title: question.answer(fit) for title, question in questions.items()}
            write_table(requests.as_one_table(tables), path)

    def report(path: Path) -> None:
        from hafvf_pymc.report import write_report

        write_report(fit, path)

    steps: list[Callable[[Path], object]] = [
        summary,
        lambda path: write_table(fit.summary("subject"), path),
        diagnostics,
        lambda path: write_table(fit.subjects(), path),
        answers,
        lambda path: joint and write_table(fit.correlations(), path),
        lambda path: retested and write_table(fit.reliability(), path),
        lambda path: write_table(fit.trajectories(keep=asked.get("keep", ())), path),
        lambda path: write_text(f"{fit.methods()}\n", path),
        report,
        lambda path: "events" in asked and fit.events(path, **asked["events"]),
    ]
    names, complete = (*DERIVED, EVENTS), True
    if show:
        console.note("The fit is saved. Writing the tables and the report ...")
    for name, step in zip(names, steps, strict=True):
        try:
            step(folder / name)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"The whole fit is saved in {folder / FIT}.") from None
        except Exception as error:  # whatever went wrong, the other parts are still of use
            complete = False
            console.note(f"error: while writing {name}: {type(error).__name__}: {error}")
    console.note(f"In {folder}: {', '.join(n for n in (FIT, *names) if (folder / n).exists())}")
    if not complete:
        console.note(f"The fit itself is complete, and hafvf_pymc.load opens {folder / FIT}.")
    return complete


def diagnosis(fit: "Fit", args: argparse.Namespace) -> str:
    runs = f" in {again + 1} runs" if (again := fit.run.get("resumptions")) else ""
    took = f"The fit took {fit.run['seconds']:.0f} s{runs}, with seed {fit.run['random_seed']}."
    return f"{console.with_flags(str(fit.diagnose()), args)}\n{took}"


def _save(fit: "Fit", folder: Path, overwrite: bool) -> None:
    try:
        fit.save(folder / FIT, overwrite=overwrite)
    except (InputError, OSError) as error:  # the place was fine before sampling, and is no longer
        refuge = Path(tempfile.mkdtemp(prefix="hafvf-"), FIT)
        fit.save(refuge)
        raise OSError(f"Could not save in {folder}, so the fit is in {refuge}. {error}") from None
    if overwrite:  # an earlier fit's tables must not pass for this one's
        for name in DERIVED:
            (folder / name).unlink(missing_ok=True)
        for ending in ("tsv", "json"):
            for path in (folder / EVENTS).glob(f"sub-*/**/func/sub-*_events.{ending}"):
                path.unlink()
