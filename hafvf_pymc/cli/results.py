"""A fit's folder. The draws are saved first, as all else can be made again from them."""

import argparse
import signal
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hafvf_pymc._util.files import atomic_write, check_writable
from hafvf_pymc.cli import console
from hafvf_pymc.errors import FitWarning, InputError

if TYPE_CHECKING:
    from hafvf_pymc.api.fit import Fit
    from hafvf_pymc.api.model import Model

FIT = "fit.nc"
DERIVED = ("summary.csv", "subjects.csv", "diagnostics.txt", "trajectories.csv", "report.html")


def check_folder(path: str | Path, overwrite: bool) -> Path:
    """Refuse, before sampling, a folder in which any result could not be written."""
    for name in (FIT, *DERIVED):
        check_writable(Path(path, name), overwrite)
    return Path(path).expanduser()


def sample(
    model: "Model", settings: Mapping[str, Any], folder: Path | None, overwrite: bool
) -> "Fit":
    """Fit the model and save it. After Ctrl-C, save the draws so far and pass the interrupt on."""
    try:
        with warnings.catch_warnings():
            # The commands print the whole diagnosis instead.
            warnings.filterwarnings("ignore", "This fit should not be trusted", FitWarning)
            fit = model.fit(**settings)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("There were no draws yet, so this fit was not saved.") from None
    if folder is not None:
        with _uninterrupted():
            _save(fit, folder, overwrite)
    if fit.run["interrupted"]:
        size = fit.idata["posterior"].sizes
        kept = f"The draws so far ({size['chain']} chains of {size['draw']})"
        raise KeyboardInterrupt(
            f"{kept} are saved in {folder / FIT}. `hafvf report {folder}` shows them."
            if folder
            else f"{kept} were not saved, as no --out was given."
        )
    return fit


def write_all(fit: "Fit", folder: Path, args: argparse.Namespace, *, show: bool = True) -> bool:
    """Write all that derives from a saved fit, and say whether every part succeeded."""
    from hafvf_pymc.tables.files.export import write_table

    def summary(path: Path) -> None:
        table = fit.summary()
        write_table(table, path)
        if show:
            console.show(table)

    def diagnostics(path: Path) -> None:
        text = diagnosis(fit, args)
        with atomic_write(path) as partial:
            partial.write_text(text + "\n", encoding="utf-8")
        if show:
            print(f"\n{text}\n", flush=True)

    def report(path: Path) -> None:
        from hafvf_pymc.report import write_report

        write_report(fit, path)

    steps: list[Callable[[Path], object]] = [
        summary,
        lambda path: write_table(fit.summary("subject"), path),
        diagnostics,
        lambda path: write_table(fit.trajectories(), path),
        report,
    ]
    complete = True
    for name, step in zip(DERIVED, steps, strict=True):
        try:
            step(folder / name)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"The whole fit is saved in {folder / FIT}.") from None
        except Exception as error:  # whatever went wrong, the other parts are still of use
            complete = False
            console.note(f"error: while writing {name}: {type(error).__name__}: {error}")
    console.note(f"In {folder}: {', '.join(n for n in (FIT, *DERIVED) if (folder / n).exists())}")
    if not complete:
        console.note(f"The fit itself is complete, and hafvf_pymc.load opens {folder / FIT}.")
    return complete


def diagnosis(fit: "Fit", args: argparse.Namespace) -> str:
    took = f"The fit took {fit.run['seconds']:.0f} s, with seed {fit.run['random_seed']}."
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


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """People press Ctrl-C twice."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
