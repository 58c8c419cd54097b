"""From many fits' estimates to correlation, bias and coverage."""

from typing import Any

import numpy as np
import pandas as pd

type Placed = list[tuple[dict[str, Any], dict[str, Any]]]


def stack(results: Placed, part: str = "estimates") -> pd.DataFrame:
    return pd.concat(
        [pd.DataFrame(place | result[part]) for place, result in results], ignore_index=True
    )


def stack_trade_offs(results: Placed) -> pd.DataFrame:
    rows = [
        (place["subjects"], place["trials"], names[i], names[j], value)
        for place, result in results
        for names in [result["trade_offs"]["names"]]
        for (i, j), value in np.ndenumerate(np.array(result["trade_offs"]["values"], ndmin=2))
    ]
    return pd.DataFrame(rows, columns=["subjects", "trials", "parameter", "other", "correlation"])


def score(estimates: pd.DataFrame) -> pd.DataFrame:
    keys = ["parameter", "subjects", "trials"]
    rows = {
        (name, *size): _score(part)
        for name, whole in estimates.groupby("parameter", sort=False)
        for size, part in whole.groupby(keys[1:])
    }
    return pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows, names=keys))


def _score(rows: pd.DataFrame) -> dict[str, float]:
    error = rows["estimate"] - rows["true"]
    covered = rows["true"].between(rows["lower"], rows["upper"])
    # Pooling studies would credit the subjects' estimates with the differences between groups.
    within = rows["subject"].nunique() > 1
    studies = [part for _, part in rows.groupby("replicate")] if within else [rows]
    return {
        "correlation": _mean_correlation(studies, "pearson"),
        "bias": error.mean(),
        "coverage": covered.mean(),
        "coverage_se": covered.groupby(rows["replicate"]).mean().sem(),
        "rank_correlation": _mean_correlation(studies, "spearman"),
        "rmse": np.sqrt((error**2).mean()),
        "n": len(rows),
    }


def _mean_correlation(studies: list[pd.DataFrame], method: Any) -> float:
    each = [
        rows["true"].corr(rows["estimate"], method=method)
        for rows in studies
        if len(rows) > 2 and rows["true"].nunique() > 1 and rows["estimate"].nunique() > 1
    ]
    return float(np.mean(each)) if each else np.nan
