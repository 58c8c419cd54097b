"""The right-hand side of a formula as terms, each a product of factors.

Formulaic's own parser is not used: it hands factors to `eval`, and expands products without limit.
"""

import re
from collections.abc import Iterable, Iterator

from hafvf_pymc.core.formulas.factors import QUOTED, Factor
from hafvf_pymc.errors import InputError

type Term = tuple[Factor, ...]  # empty for the intercept

_LONGEST = 5000  # characters
_MOST_TERMS = 200
_MOST_FACTORS = 6
_TOKEN = re.compile(
    r"\s*(?:(?P<code>[\w.]+\(|\{)|(?P<word>[\w.]+)|`(?P<column>[^`]+)`|(?P<sign>\*\*|%in%|\S))"
)
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "%in%": 2, ":": 3, "**": 4, "^": 4}
_IDLE = {
    "-": "It takes a term out, and does not subtract. Write +, as a weight can be negative.",
    **dict.fromkeys(("**", "^"), "It crosses terms. For a column's square, write I(x**2)."),
}
_KEEP_INTERCEPT = "Keep the intercept, which is the group's mean, and name a column."


def parse_terms(text: str, doubts: list[str] | None = None) -> list[Term]:
    """The terms other than the intercept, main effects first.

    `doubts` gets a message for each operator that does nothing, and was surely meant as arithmetic.
    """
    if len(text) > _LONGEST:
        raise InputError(f"The formula is longer than {_LONGEST} characters. Shorten it.")
    tokens = list(_tokens(text))
    if "|" in tokens:
        raise InputError(
            "Leave out the part with `|`. Every subject has a value of their own already, and a "
            "random slope for each effect within subjects: for `x + (1 + x | subject)`, write `x`."
        )
    start = ["1"] if tokens[:1] in (["+"], ["-"]) else ["1", "+"]
    stack = [*start, *tokens][::-1]
    try:
        terms = _expression(stack, [] if doubts is None else doubts)
    except RecursionError:
        raise InputError("The formula is nested too deeply. Simplify it.") from None
    if stack:
        raise _unexpected(stack[-1])
    if () not in terms or len(terms) < 2:
        raise InputError(_KEEP_INTERCEPT)
    return sorted(filter(None, terms), key=lambda term: sum(f.number is None for f in term))


def _tokens(text: str) -> Iterator[str | Factor]:
    position = 0
    while found := _TOKEN.match(text, position):
        position = found.end()
        if found["code"]:
            position = _closing(text, position)
            code = text[found.start("code") : position]
            yield Factor.of_code(code[1:-1] if code[0] == "{" else code)
        elif found["sign"] or found["word"] in ("0", "1"):
            yield found["sign"] or found["word"]
        elif re.fullmatch(r"[0-9]+\.?[0-9]*|\.[0-9]+", found["word"] or ""):
            yield Factor(found["word"], number=float(found["word"]))
        else:
            yield Factor(found["word"] or found["column"])


def _closing(text: str, start: int) -> int:
    """The end of the bracket that opened just before `start`."""
    depth = 1
    for found in re.compile(rf"{QUOTED}|[(){{}}]").finditer(text, start):
        depth += (found[0] in ("(", "{")) - (found[0] in (")", "}"))
        if not depth:
            return found.end()
    raise InputError("A bracket is never closed. Close it.")


def _expression(stack: list[str | Factor], doubts: list[str], least: int = 1) -> list[Term]:
    terms = _operand(stack, doubts)
    while stack and (level := _PRECEDENCE.get(str(stack[-1]), 0)) >= least:
        sign, before = str(stack.pop()), terms
        if sign in ("**", "^"):
            terms = _power(terms, stack.pop() if stack else "")
        else:
            terms = _combine(sign, terms, _expression(stack, doubts, level + 1))
        if sign in _IDLE and terms == before:
            doubts.append(f"`{sign}` does nothing here. {_IDLE[sign]}")
    return terms


def _operand(stack: list[str | Factor], doubts: list[str]) -> list[Term]:
    if not stack:
        raise InputError("The formula ends too soon. Name a column after each operator.")
    match token := stack.pop():
        case Factor():
            return [(token,)]
        case "1":
            return [()]
        case "0":
            raise InputError(_KEEP_INTERCEPT)
        case "+":
            return _operand(stack, doubts)
        case "(":
            terms = _expression(stack, doubts)
            if not stack:
                raise InputError("A bracket is never closed. Close it.")
            if (token := stack.pop()) == ")":
                return terms
    raise _unexpected(token)


def _combine(sign: str, left: list[Term], right: list[Term]) -> list[Term]:
    match sign:
        case "+":
            return _distinct([*left, *right])
        case "-":
            removed = set(map(frozenset, right))
            return [term for term in left if frozenset(term) not in removed]
        case ":":
            return _distinct(a + b for a in left for b in right)
        case "*":
            return _distinct([*left, *right, *_combine(":", left, right)])
        case "/":
            return _distinct([*left, *_combine(":", [sum(left, ())], right)])
    return _combine("/", right, left)


def _power(terms: list[Term], exponent: str | Factor) -> list[Term]:
    order = exponent.number if isinstance(exponent, Factor) else float(exponent == "1")
    if not order or not order.is_integer():
        raise InputError("Follow ** with a whole number. For a column's square, write I(x**2).")
    result = terms
    for _ in range(min(int(order) - 1, _MOST_FACTORS)):
        result = _combine(":", result, terms)
    return result


def _distinct(terms: Iterable[Term]) -> list[Term]:
    found: dict[frozenset[Factor], Term] = {}
    for term in terms:
        found.setdefault(key := frozenset(term), tuple(dict.fromkeys(term)))
        if len(found) > _MOST_TERMS or len(key) > _MOST_FACTORS:
            raise InputError(
                f"The formula has more than {_MOST_TERMS} terms, or an interaction of more than "
                f"{_MOST_FACTORS} columns. Keep those that you have a question about."
            )
    return list(found.values())


def _unexpected(token: str | Factor) -> InputError:
    shown = token.label if isinstance(token, Factor) else token
    return InputError(
        f"The formula cannot be read at {shown!r}. Join terms with +, * or :, and put a column's "
        "name in `backticks` if it has spaces or signs."
    )
