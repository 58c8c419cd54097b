"""What a page is made of. Blocks hold plain text, which the template escapes."""

import math
import warnings
from base64 import b64encode
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from io import BytesIO
from typing import Any, Literal

import pandas as pd
from matplotlib.figure import Figure

from hafvf_pymc.errors import InputError

_PIXELS_PER_INCH = 150  # shown at 92, so that figures stay sharp


@dataclass(frozen=True)
class Text:
    text: str
    tone: Literal["plain", "good", "bad", "note", "missing", "heading"] = "plain"
    kind = "text"


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    folded_as: str = ""  # a long table opens on a click
    kind = "table"

    @classmethod
    def of(cls, frame: pd.DataFrame, folded_as: str = "") -> "Table":
        frame = frame.reset_index()
        cells = [[_cell(name, value) for value in column] for name, column in frame.items()]
        numeric = [pd.api.types.is_numeric_dtype(column) for _, column in frame.items()]
        rows = [list(row) for row in zip(*cells, strict=True)]
        return cls([str(name) for name in frame], rows, numeric, folded_as)


@dataclass(frozen=True)
class Image:
    png: str
    width: int
    height: int
    caption: str
    kind = "image"

    @classmethod
    def of(cls, figure: Figure, caption: str) -> "Image":
        file = BytesIO()
        figure.savefig(file, format="png", dpi=_PIXELS_PER_INCH, metadata={"Software": None})
        width, height = (round(92 * inches) for inches in figure.get_size_inches())
        return cls(b64encode(file.getvalue()).decode(), width, height, caption)


type Block = Text | Table | Image


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block] = field(default_factory=list)


def attempt(what: str, make: Callable[[], Iterable[Block]]) -> list[Block]:
    """The blocks, or why they cannot be made: one part's failure must not cost the whole page."""
    blocks: list[Block] = []
    try:
        blocks.extend(make())
    except InputError as error:
        blocks.append(Text(f"{what}: not shown. {error}", "missing"))
    except Exception as error:
        message = f"{what}: failed with {type(error).__name__}: {error}"
        warnings.warn(f"The report lacks a part. {message}", RuntimeWarning, stacklevel=2)
        blocks.append(Text(message, "missing"))
    return blocks


def _cell(column: Any, value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if not isinstance(value, float):
        return str(value)
    name = str(column)
    if "r_hat" in name:
        return f"{value:.3f}"
    if name.startswith("ess"):
        return f"{value:,.0f}"
    if "elpd" in name or 100 <= abs(value) < 1e7:
        return f"{value:,.1f}"
    return f"{value:.3g}"
