"""Formulas such as `kappa0 ~ diagnosis + age`, turned into checked design matrices."""

import ast
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError

from hafvf_pymc.arguments import unknown
from hafvf_pymc.errors import InputError

# A formula is Python that gets evaluated, and one may arrive in somebody else's saved fit.
_FUNCTIONS = {"C", "I", "center", "scale", "poly", "bs", "log", "log2", "log10", "exp"}
_FUNCTIONS |= {"np.log", "np.log1p", "np.sqrt", "np.abs", "np.exp", "contr.treatment", "contr.sum"}
_SYNTAX = (ast.Name, ast.Constant, ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.keyword)
_TOKENS = (ast.operator, ast.unaryop, ast.cmpop, ast.expr_context)


def parse_effects(effects: str | Iterable[str] | Mapping[str, str] | None) -> dict[str, str]:
    """The right-hand side of the formula of each parameter that has one."""
    if isinstance(effects, Mapping):
        effects = [text if "~" in str(text) else f"{k} ~ {text}" for k, text in effects.items()]
    parsed: dict[str, str] = {}
    for formula in [effects] if isinstance(effects, str) else effects or []:
        name, tilde, terms = (part.strip() for part in str(formula).partition("~"))
        if not (name and tilde and terms):
            raise InputError(
                f"{formula!r} is not a formula. Write one like 'kappa0 ~ group + age'."
            )
        if name in parsed:
            raise InputError(f"{name} has two formulas. Join their terms with +.")
        parsed[name] = terms
    return parsed


@dataclass(frozen=True)
class Design:
    """Centred columns that add to a parameter on its link scale.

    Each is divided by its `scale`, twice its sd or 1 for an indicator, so that one prior suits all.
    """

    terms: tuple[str, ...]  # those between subjects first
    scale: np.ndarray
    between: np.ndarray  # (subject, term)
    within: np.ndarray  # (row of the frame, term)

    @property
    def within_terms(self) -> tuple[str, ...]:
        return self.terms[self.between.shape[1] :]

    @classmethod
    def of(
        cls, name: str, terms: str, frame: pd.DataFrame, subject: np.ndarray, n: int
    ) -> "Design":
        """The design for the rows of `frame`, which belong to `subject` out of `n` subjects."""
        try:
            matrix = _model_matrix(terms, frame)
            present, first, member = np.unique(subject, return_index=True, return_inverse=True)
            _check_columns(matrix)
        except InputError as error:
            raise InputError(f"{name} ~ {terms}: {error}") from None
        values = matrix.to_numpy(float)
        varies = ~np.isclose(values, values[first][member], rtol=1e-12, atol=0).all(axis=0)
        between, between_scale = _standardise(values[first][:, ~varies])
        within, within_scale = _standardise(values[:, varies])
        by_subject = np.zeros((n, between.shape[1]))
        by_subject[present] = between
        labels = (*matrix.columns[~varies], *matrix.columns[varies])
        return cls(labels, np.concatenate([between_scale, within_scale]), by_subject, within)


def _standardise(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scale = np.where(np.isin(columns, (0, 1)).all(axis=0), 1.0, 2 * columns.std(axis=0))
    return (columns - columns.mean(axis=0)) / scale, scale


def _model_matrix(terms: str, frame: pd.DataFrame) -> pd.DataFrame:
    try:
        formula = formulaic.Formula(terms)
        if not isinstance(formula, formulaic.SimpleFormula):
            raise InputError("Leave out `|`: effects within subjects vary by subject already.")
        for factor in {factor for term in formula for factor in term.factors}:
            if factor.eval_method.value == "python":
                _check_syntax(
                    ast.parse(re.sub(r"`[^`]*`", "column", factor.expr), mode="eval").body
                )
        used = sorted(set(formula.required_variables) - {"np", "contr"})
        for column in used:
            _check_covariate(column, frame)
        with np.errstate(all="ignore"):
            matrix = formula.get_model_matrix(frame[used], na_action="ignore", context={})
    except (FormulaicError, SyntaxError) as error:
        raise InputError(f"The formula cannot be read: {error}") from None
    if "Intercept" not in matrix or matrix.shape[1] < 2:
        raise InputError("Keep the intercept, which is the group's mean, and name a column.")
    return pd.DataFrame(matrix).drop(columns="Intercept")


def _check_syntax(node: ast.AST) -> None:
    if isinstance(node, ast.Call) and ast.unparse(node.func) in _FUNCTIONS:
        children: Iterable[ast.AST] = [*node.args, *node.keywords]
    elif isinstance(node, _SYNTAX + _TOKENS):
        children = ast.iter_child_nodes(node)
    elif ast.unparse(node) in _FUNCTIONS:
        return
    else:
        raise InputError(
            f"{ast.unparse(node)!r} is not allowed in a formula. Add it to the table as a column, "
            f"or use arithmetic and these functions: {', '.join(sorted(_FUNCTIONS))}."
        )
    for child in children:
        _check_syntax(child)


def _check_covariate(column: str, frame: pd.DataFrame) -> None:
    if column not in frame:
        raise unknown("column", column, frame.columns)
    missing = frame[column].isna()
    if missing.any():
        raise InputError(
            f"Column {column!r} is missing in {missing.sum()} rows, first in data row "
            f"{missing.idxmax() + 1}. Fill it in, or take it out of the formula."
        )
    if frame[column].nunique() < 2:
        raise InputError(
            f"Column {column!r} is constant ({frame[column].iloc[0]} in every row), so it can have "
            "no effect. Include subjects or trials that differ in it, or take it out."
        )


def _check_columns(matrix: pd.DataFrame) -> None:
    for term in matrix:
        if not np.isfinite(matrix[term].to_numpy(float)).all():
            raise InputError(f"{term!r} is not a finite number in every row. Recode it.")
        if matrix[term].nunique() < 2:
            raise InputError(f"{term!r} is constant, so it can have no effect. Take it out.")
    scaled = _standardise(matrix.to_numpy(float))[0]
    _, strengths, directions = np.linalg.svd(scaled.T @ scaled, hermitian=True)
    if strengths[-1] < 1e-10 * strengths[0]:
        involved = ", ".join(map(repr, matrix.columns[np.abs(directions[-1]) > 1e-4]))
        raise InputError(
            f"{involved} are collinear: one follows from the others, so their effects cannot be "
            "told apart. Take one out."
        )
